import { UserError } from '../../core/errors';
import { backlogOf } from '../follow/approvals';
import { follow, type OutputFormat } from '../follow/follow';
import { followBatch } from '../follow/follow-batch';
import { connect } from './connect';

interface AttachFlags {
  outputFormat: OutputFormat;
  from?: number | 'end';
}

export async function attach(id: string, { outputFormat: format, from = 0 }: AttachFlags): Promise<void> {
  await using client = await connect();
  const listed = await client.describe(id);
  if (!listed) throw new UserError(`Temporal has no session or batch ${id}. \`longhaul ls\` lists those it has.`);
  const backlog = await backlogOf(id, from === 'end' ? Infinity : from);
  const start = { from: from === 'end' ? backlog.end : from };
  if (listed.kind === 'session') await follow(client.attach(id, start), { format, backlog });
  else await followBatch(client.attachBatch(id, start), format === 'text' ? format : 'json');
}
