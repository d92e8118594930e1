import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../src/core/errors';
import { Rig } from '../../test/support/rig/rig';
import { Agent } from './agent';
import { Api } from './api';
import { checkCosts, PRICES } from './checks/costs';
import { checkEffects } from './checks/effects';
import { checkEndings } from './checks/endings';
import type { Verdict } from './checks/evidence';
import { checkVerifyRuns } from './checks/verify-runs';
import { Crew, naming } from './workers';
import { Dice } from './random';
import { FAULTS, Faults, type Kind } from './faults';
import { Ledger } from './command-log';
import { isOwnDisk } from './small-disk';
import { Storm } from './storm';
import { Workload } from './workload';

/** One can be dead and one stalled, and the third goes on. */
const WORKERS = 3;
/** For the next fault to find work to hit, and for the work to end after the last one. */
const PATIENCE_MS = 240_000;
const FAULTS_BETWEEN_REPORTS = 100;

const SETTINGS = {
  models: Object.fromEntries(Object.entries(PRICES).map(([model, prices]) => [model, { prices }])),
  streamStallSeconds: 6,
  // No staging: a session drops a staged summary on purpose, which the bills could not tell from a lost one.
  context: { maxTokens: 14_000, stageAt: 1 },
};

export interface Options {
  readonly seed: number;
  readonly faults: number;
  readonly withoutJournal?: boolean;
  readonly keep?: string;
}

export const storeIn = (scratch: string): string => path.join(scratch, 'store');

/** One run, and a verdict under each heading. It leaves no process, even if `signal` cuts it short. */
export async function trial(options: Options, scratch: string, signal: AbortSignal): Promise<Record<string, Verdict>> {
  const preload = { NODE_OPTIONS: `--require ${JSON.stringify(path.join(__dirname, 'without-journal.js'))}` };
  const rig = await Rig.start({
    LONGHAUL_HOME: storeIn(scratch),
    ...naming(0),
    ...(options.withoutJournal && preload),
  });
  const crew = new Crew(rig, scratch);
  const over = new AbortController();
  try {
    return await judge(options, { rig, crew, scratch }, AbortSignal.any([signal, over.signal]));
  } finally {
    over.abort();
    await crew.sweep();
    if (options.keep) keep(options.keep, scratch, rig, crew);
    await rig.dismantle();
  }
}

async function judge(
  { seed, faults: count }: Options,
  { rig, crew, scratch }: { rig: Rig; crew: Crew; scratch: string },
  signal: AbortSignal,
): Promise<Record<string, Verdict>> {
  rig.configure(SETTINGS);
  await Promise.all(Array.from({ length: WORKERS - 1 }, () => crew.hire()));
  const dice = new Dice(seed);
  const ledger = new Ledger(path.join(scratch, 'ledger'));
  const agent = new Agent(dice, ledger);
  const api = new Api(rig.model, agent, dice);
  const faults = new Faults({ rig, crew, api, dice });
  const storm = new Storm(faults, dice, signal);
  const workload = new Workload(rig, ledger, path.join(scratch, 'repositories'));

  const calm = new AbortController();
  const blowing = storm.blow(count, (kind) => kind !== 'disk' || isOwnDisk(rig.home)).finally(() => calm.abort());
  const trouble = await Promise.race([
    Promise.all([blowing, workload.flow(calm.signal)]),
    watch(storm, crew, signal),
  ]).then(
    () => [],
    (error: unknown) => [messageOf(error)],
  );
  signal.throwIfAborted();
  const leftovers = await crew.dismiss();

  const { calls, repairs } = agent;
  const { outages, killedSupervisors } = faults;
  const { sessions, batches } = workload;
  const evidence = {
    calls,
    repairs,
    outages,
    killedSupervisors,
    sessions,
    batches,
    lines: await ledger.lines(rig.home),
    bills: api.bills,
  };
  const hits = Object.entries(FAULTS).map(([kind, words]) => `${storm.hits.get(kind as Kind) ?? 0} ${words}`);
  return {
    Faults: { figures: `${storm.total} hit: ${hits.join(', ')}`, violations: trouble },
    Effects: checkEffects(evidence),
    Verify: checkVerifyRuns(evidence),
    Requests: { figures: `${api.requests} made`, violations: rig.model.objections },
    Endings: await checkEndings(evidence, rig.home),
    Processes: { figures: `${crew.workers.length} workers started`, violations: leftovers },
    Costs: checkCosts(evidence),
  };
}

/** Tells of progress, and throws when there can be none. */
async function watch(storm: Storm, crew: Crew, signal: AbortSignal): Promise<never> {
  for (let next = FAULTS_BETWEEN_REPORTS; Date.now() < storm.lastHitAt + PATIENCE_MS;) {
    await sleep(1000, undefined, { signal });
    if (crew.crashed.length > 0) throw new Error('The run was cut short, because a worker crashed.');
    if (storm.total < next) continue;
    console.error(`${next} faults after ${Math.round(process.uptime())} s`);
    next += FAULTS_BETWEEN_REPORTS;
  }
  throw new Error(`For ${PATIENCE_MS / 1000} s no fault has hit, and the work has not ended.`);
}

function keep(folder: string, scratch: string, rig: Rig, { workers }: Crew): void {
  for (const from of [scratch, rig.dir]) fs.cpSync(from, folder, { recursive: true, verbatimSymlinks: true });
  for (const { name, program } of workers)
    fs.writeFileSync(path.join(folder, `worker-${name}.jsonl`), program.output.stderr);
}
