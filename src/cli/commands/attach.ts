import { setTimeout as sleep } from 'node:timers/promises';
import { SessionStore } from '../../agent/state/session-store';
import type { LonghaulClient } from '../../client/client';
import { OUTAGE_LIMIT_MS, ServerAway } from '../../client/connection';
import { UserError } from '../../core/errors';
import { Ledger } from '../../features/batch/state/ledger';
import { storageIn } from '../../platform/store/storage';
import { backlogOf } from '../follow/approvals';
import { follow, type OutputFormat } from '../follow/follow';
import { followBatch } from '../follow/follow-batch';
import { say } from '../view/terminal';
import { connect } from './connect';
import { showRehearsal } from './rehearsal';

const RETRY_MS = 1000;

interface AttachFlags {
  outputFormat: OutputFormat;
  from?: number | 'end';
}

export async function attach(id: string, { outputFormat: format, from = 0 }: AttachFlags): Promise<void> {
  await using client = await connectPatiently(id);
  const listed = await client.describe(id);
  if (!listed) throw new UserError(`Temporal has no session or batch ${id}. \`longhaul ls\` lists those it has.`);
  const backlog = await backlogOf(id, from === 'end' ? Infinity : from);
  const start = { from: from === 'end' ? backlog.end : from };
  if (listed.kind === 'session') return await follow(client.attach(id, start), { format, backlog });
  const batchFormat = format === 'text' ? format : 'json';
  const ledger = new Ledger(storageIn(process.env), id);
  await followBatch(client.attachBatch(id, start), batchFormat, () => showRehearsal(ledger, batchFormat));
}

/** A run that the store knows of has had a server, so silence is more likely an outage than a wrong address. */
async function connectPatiently(id: string): Promise<LonghaulClient> {
  const deadline = Date.now() + OUTAGE_LIMIT_MS;
  for (let hasSaid = false; ; hasSaid = true) {
    try {
      return await connect();
    } catch (error) {
      if (!(error instanceof ServerAway) || Date.now() > deadline) throw error;
      if ((await new SessionStore(storageIn(process.env), id).events.end()) === 0) throw error;
      if (!hasSaid) say(`${error.message} Waiting for it.`);
      await sleep(RETRY_MS);
    }
  }
}
