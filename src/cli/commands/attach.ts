import { UserError } from '../../core/errors';
import { Ledger } from '../../features/batch/ledger';
import { storageIn } from '../../platform/store/storage';
import { backlogOf } from '../follow/approvals';
import { follow, type OutputFormat } from '../follow/follow';
import { followBatch } from '../follow/follow-batch';
import type { Wiring } from '../services/wiring';
import { withClient } from './connect';

export interface AttachFlags {
  outputFormat: OutputFormat;
  from?: number | 'end';
}

export function attach(id: string, { outputFormat: format, from = 0 }: AttachFlags, wiring: Wiring): Promise<void> {
  const { env } = wiring;
  return withClient(wiring, async (client) => {
    const listed = await client.describe(id);
    if (!listed) throw new UserError(`Temporal has no session or batch ${id}. \`longhaul ls\` lists those it has.`);
    const backlog = await backlogOf(id, env, from === 'end' ? Infinity : from);
    const start = { from: from === 'end' ? backlog.end : from };
    if (listed.kind === 'session') return follow(client.attach(id, start), { format, env, backlog });
    return followBatch(
      client.attachBatch(id, start),
      new Ledger(storageIn(env), id),
      format === 'text' ? format : 'json',
      env,
    );
  });
}
