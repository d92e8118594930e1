import fc from 'fast-check';
import { MAX_PARALLEL_CALLS, ToolScheduler } from '../../src/core/scheduler';

const SEED = { seed: 20_261_225, numRuns: 400 };
const settle = () => new Promise((resolve) => setImmediate(resolve));

const callSpec = fc.record({
  isConcurrencySafe: fc.boolean(),
  isCommand: fc.boolean(),
  onInterrupt: fc.constantFrom('cancel', 'wait'),
  fails: fc.oneof({ arbitrary: fc.constant(false), weight: 5 }, { arbitrary: fc.constant(true), weight: 1 }),
});
const scenario = fc.record({
  specs: fc.array(callSpec, { maxLength: 12 }),
  picks: fc.infiniteStream(fc.nat()),
  interruptAt: fc.option(fc.nat(8)),
});

/** Runs a round in which calls end in the order of `picks`, and records what the scheduler did. */
async function simulate({ specs, picks, interruptAt }) {
  const calls = specs.map((spec, index) => ({
    ...spec,
    index,
    toolUseId: String(index),
    summary: '',
  }));
  const busy = new Map<number, () => void>();
  const log = [];
  const overlaps: number[][] = [];
  const occupy = (call, action: string, status: string) =>
    new Promise((resolve) => {
      log.push({ action, call });
      busy.set(call.index, () => {
        log.push({ action: `${action} ended`, call });
        resolve({ status, preview: call.toolUseId });
      });
      overlaps.push([...busy.keys()]);
    });
  const round = new ToolScheduler({
    run: (call) => occupy(call, 'run', call.fails ? 'error' : 'ok'),
    stop: (call) => occupy(call, 'stop', 'interrupted'),
  });

  const reports = round.run(calls);
  for (let tick = 0; await settle(), busy.size > 0; tick += 1) {
    if (tick === interruptAt) {
      log.push({ action: 'interrupt' });
      round.cancel('user');
      await settle();
    }
    const [index, end] = [...busy][picks.next().value % busy.size];
    busy.delete(index);
    end();
  }
  return { calls, log, overlaps, reports: await reports };
}

const always = (check) =>
  fc.assert(
    fc.asyncProperty(scenario, async (given) => check(await simulate(given))),
    SEED,
  );
const isTrouble = ({ action, call }) =>
  action === 'interrupt' || (action === 'run ended' && call.isCommand && call.fails);

test('every call gets one report, in call order, and is run at most once', () =>
  always(({ calls, reports, log }) => {
    expect(reports.map(({ preview }) => preview)).toEqual(calls.map(({ toolUseId }) => toolUseId));
    const runs = log.filter(({ action }) => action === 'run').map(({ call }) => call.index);
    expect(new Set(runs).size).toBe(runs.length);
  }));

test('an unsafe call overlaps nothing, and nothing passes it in either direction', () =>
  always(({ calls, overlaps, log }) => {
    const together = overlaps.filter((indexes) => indexes.length > 1).flat();
    expect(together.filter((index) => !calls[index].isConcurrencySafe)).toEqual([]);
    const order = log.filter(({ call }) => call).map(({ call }) => call);
    const passed = order.filter((call, at) =>
      order.slice(at).some((later) => later.index < call.index && !(call.isConcurrencySafe && later.isConcurrencySafe)),
    );
    expect(passed).toEqual([]);
  }));

test('nothing starts after an interruption or a failed command, and nothing is stopped before one', () =>
  always(({ log }) => {
    const at = log.some(isTrouble) ? log.findIndex(isTrouble) : log.length;
    expect(log.slice(0, at).filter(({ action }) => action === 'stop')).toEqual([]);
    expect(log.slice(at).filter(({ action }) => action === 'run')).toEqual([]);
  }));

test('a running call is stopped only if it declares so', () =>
  always(({ calls, log, reports }) => {
    const waitedFor = calls.filter(
      (call) => call.onInterrupt === 'wait' && log.some((entry) => entry.action === 'run' && entry.call === call),
    );
    expect(waitedFor.filter(({ index }) => reports[index].status === 'interrupted')).toEqual([]);
  }));

test('safe calls all run together, up to the limit', async () => {
  const specs = Array.from({ length: 40 }, () => ({ isConcurrencySafe: true, onInterrupt: 'cancel' }));
  const { overlaps } = await simulate({ specs, picks: { next: () => ({ value: 3 }) } });

  expect(Math.max(...overlaps.map(({ length }) => length))).toBe(MAX_PARALLEL_CALLS);
});
