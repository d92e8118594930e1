import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../../src/core/errors';
import { plural } from '../../src/core/text';
import { startGitea } from '../../test/support/gitea';
import { Rig } from '../../test/support/rig/rig';
import { ScriptedAgent } from './agent';
import { FaultyApi } from './api';
import { checkCosts, PRICES } from './checks/costs';
import { checkDeliveries } from './checks/deliveries';
import { checkEffects } from './checks/effects';
import { checkEndings } from './checks/endings';
import type { CheckReport } from './checks/evidence';
import { checkVerifyRuns } from './checks/verify-runs';
import { CommandLog } from './command-log';
import { FaultInjector } from './faults';
import { FaultyForge, type ForgeAddress } from './forge';
import { SeededRandom } from './random';
import { FAULTS, type FaultKind, FaultScheduler } from './scheduler';
import { isOwnDisk, whyNoDiskAt, withDiskAt } from './small-disk';
import { WorkerPool, workerEnvironment } from './workers';
import { Workload } from './workload';

const MOST_SHOWN = 20;
/** One can be dead and one stalled, and the third goes on. */
const WORKERS = 3;
/** For the next fault to find work to hit, and for the work to end after the last one. */
const STALL_LIMIT_MS = 240_000;
const FAULTS_BETWEEN_REPORTS = 100;

const SETTINGS = {
  models: Object.fromEntries(Object.entries(PRICES).map(([model, prices]) => [model, { prices }])),
  streamStallSeconds: 6,
  // No staging: a session drops a staged summary on purpose, which the bills could not tell from a lost one.
  context: { maxTokens: 14_000, stageAt: 1 },
};

interface ChaosOptions {
  readonly seed: number;
  readonly faults: number;
  readonly withoutJournal?: boolean;
  readonly keep?: string;
  readonly gitea: ForgeAddress;
}

const storeIn = (scratch: string): string => path.join(scratch, 'store');

/** A process cannot give itself a disk of its own, so this one runs again in a namespace that has one. */
async function main(signal: AbortSignal): Promise<number> {
  const { inside, ...flags } = new Command('npm run chaos --')
    .description('Runs sessions, batches and deliveries under faults, and checks what came of them.')
    .option('--seed <number>', 'decides the work and the order of the faults', wholeNumber(0), 1)
    .option('--faults <count>', 'how many must hit', wholeNumber(1), 20)
    .option('--without-journal', 'disables the journal of commands, to show that the checks can fail')
    .option('--keep <folder>', 'copies the store, the repositories and all logs there', newFolder)
    .addOption(new Option('--inside <scratch>').hideHelp())
    .parse()
    .opts<Omit<ChaosOptions, 'gitea'> & { inside?: string }>();
  if (process.platform !== 'linux') throw new Error('The chaos run finds its processes in /proc, and so needs Linux.');
  if (inside)
    return printReport({ ...flags, gitea: JSON.parse(process.env.CHAOS_GITEA ?? '') as ForgeAddress }, inside, signal);

  const { url, tokens, stop } = await startGitea();
  const options = { ...flags, gitea: { url, tokens } };
  const scratch = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), 'longhaul-chaos-')));
  try {
    fs.mkdirSync(storeIn(scratch));
    const why = whyNoDiskAt(storeIn(scratch));
    if (why !== undefined) {
      console.log(`No disk will be filled, because \`unshare\` cannot mount a small one here: ${why}`);
      return await printReport(options, scratch, signal);
    }
    const args = [...withDiskAt(storeIn(scratch)), ...process.argv, '--inside', scratch];
    const child = spawn('unshare', args, {
      stdio: 'inherit',
      env: { ...process.env, CHAOS_GITEA: JSON.stringify(options.gitea) },
    });
    signal.addEventListener('abort', () => child.kill());
    await once(child, 'exit');
    return child.exitCode ?? 1;
  } finally {
    await stop();
    fs.rmSync(scratch, { recursive: true, force: true });
  }
}

function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (!/^\d{1,9}$/.test(text) || Number(text) < least)
      throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
    return Number(text);
  };
}

function newFolder(text: string): string {
  const folder = path.resolve(process.env.INIT_CWD ?? '', text);
  if (fs.existsSync(folder)) throw new InvalidArgumentError('It exists. Name a new folder.');
  return folder;
}

/** Returns the exit code. */
async function printReport(options: ChaosOptions, scratch: string, signal: AbortSignal): Promise<number> {
  const reports = Object.entries(await runChaos(options, scratch, signal));
  for (const [heading, { figures, violations }] of reports) {
    console.log(`${violations.length > 0 ? 'FAILED' : 'ok    '} ${heading}: ${figures}`);
    for (const violation of violations.slice(0, MOST_SHOWN)) console.log(`       - ${violation}`);
    if (violations.length > MOST_SHOWN) console.log(`       and ${violations.length - MOST_SHOWN} more`);
  }
  const count = reports.flatMap(([, { violations }]) => violations).length;
  console.log(`Seed ${options.seed}: ${plural(count, 'violation')}, in ${Math.round(process.uptime())} s.`);
  return count > 0 ? 1 : 0;
}

/** One run, and a report under each heading. It leaves no process, even if `signal` cuts it short. */
async function runChaos(
  options: ChaosOptions,
  scratch: string,
  signal: AbortSignal,
): Promise<Record<string, CheckReport>> {
  const preload = { NODE_OPTIONS: `--require ${JSON.stringify(path.join(__dirname, 'without-journal.js'))}` };
  const rig = await Rig.start({
    LONGHAUL_HOME: storeIn(scratch),
    GITEA_TOKEN: options.gitea.tokens.owner,
    ...workerEnvironment(0),
    ...(options.withoutJournal && preload),
  });
  const pool = new WorkerPool(rig, scratch);
  const over = new AbortController();
  try {
    return await runAndCheck(options, { rig, pool, scratch }, AbortSignal.any([signal, over.signal]));
  } finally {
    over.abort();
    await pool.killAll();
    if (options.keep) copyEvidence(options.keep, scratch, rig, pool);
    await rig.dismantle();
  }
}

async function runAndCheck(
  { seed, faults: count, gitea }: ChaosOptions,
  { rig, pool, scratch }: { rig: Rig; pool: WorkerPool; scratch: string },
  signal: AbortSignal,
): Promise<Record<string, CheckReport>> {
  rig.configure(SETTINGS);
  await Promise.all(Array.from({ length: WORKERS - 1 }, () => pool.start()));
  const random = new SeededRandom(seed);
  const log = new CommandLog(path.join(scratch, 'commands'));
  const agent = new ScriptedAgent(random, log);
  const api = new FaultyApi(rig.model, agent, random);
  const forge = await FaultyForge.start(gitea);
  const faults = new FaultInjector(rig, pool, api, forge, random);
  const scheduler = new FaultScheduler(faults, random, signal);
  const workload = new Workload(rig, log, forge, path.join(scratch, 'repositories'));

  const faultsDone = new AbortController();
  const injecting = scheduler
    .run(count, (kind) => kind !== 'disk' || isOwnDisk(rig.home))
    .finally(() => faultsDone.abort());
  const trouble = await Promise.race([
    Promise.all([injecting, workload.run(faultsDone.signal)]),
    watch(scheduler, pool, signal),
  ]).then(
    () => [],
    (error: unknown) => [messageOf(error)],
  );
  signal.throwIfAborted();
  const leftovers = await pool.shutDown();

  const { calls, repairs } = agent;
  const { outages, killedSupervisors } = faults;
  const { sessions, batches, deliveries } = workload;
  const evidence = {
    calls,
    repairs,
    outages,
    killedSupervisors,
    sessions,
    batches,
    deliveries,
    lines: await log.lines(rig.home),
    bills: api.bills,
  };
  const hits = Object.entries(FAULTS).map(([kind, words]) => `${scheduler.hits.get(kind as FaultKind) ?? 0} ${words}`);
  return {
    Faults: { figures: `${scheduler.total} hit: ${hits.join(', ')}`, violations: trouble },
    Effects: checkEffects(evidence),
    Verify: checkVerifyRuns(evidence),
    Requests: { figures: `${api.requests} made`, violations: rig.model.objections },
    Endings: await checkEndings(evidence, rig.home),
    Deliveries: await checkDeliveries(evidence, forge),
    Processes: { figures: `${pool.workers.length} workers started`, violations: leftovers },
    Costs: checkCosts(evidence),
  };
}

/** Tells of progress, and throws when there can be none. */
async function watch(scheduler: FaultScheduler, pool: WorkerPool, signal: AbortSignal): Promise<never> {
  for (let next = FAULTS_BETWEEN_REPORTS; Date.now() < scheduler.lastHitAt + STALL_LIMIT_MS;) {
    await sleep(1000, undefined, { signal });
    if (pool.crashed.length > 0) throw new Error('The run was cut short, because a worker crashed.');
    if (scheduler.total < next) continue;
    console.error(`${next} faults after ${Math.round(process.uptime())} s`);
    next += FAULTS_BETWEEN_REPORTS;
  }
  throw new Error(`For ${STALL_LIMIT_MS / 1000} s no fault has hit, and the work has not ended.`);
}

function copyEvidence(folder: string, scratch: string, rig: Rig, { workers }: WorkerPool): void {
  for (const from of [scratch, rig.dir]) fs.cpSync(from, folder, { recursive: true, verbatimSymlinks: true });
  for (const { name, program } of workers)
    fs.writeFileSync(path.join(folder, `worker-${name}.jsonl`), program.output.stderr);
}

const interrupted = new AbortController();
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.on(name, () => interrupted.abort(new Error('Interrupted.')));
main(interrupted.signal).then(
  (code) => process.exit(code),
  (error: unknown) => {
    console.error(messageOf(error));
    process.exit(1);
  },
);
