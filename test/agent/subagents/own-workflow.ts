import { agent, parallel, pipeline, withBudget } from '../../../workflows/library';

/** A workflow such as a user would write. */
export async function survey(cwd: string) {
  const ask = async (prompt: string) => {
    const { reason, result } = await agent({ prompt, cwd });
    if (reason !== 'completed') throw new Error(reason);
    return result;
  };
  const piped = await pipeline(
    ['slow', 'rejected', 'quick'],
    [(item) => ask(`draft ${item}`), (draft, item) => ask(`review ${item}\n${draft}`)],
  );

  let [running, most] = [0, 0];
  const doubled = await parallel(
    [1, 2, 3, 4, 5],
    async (item) => {
      most = Math.max(most, ++running);
      await Promise.resolve();
      running -= 1;
      return item * 2;
    },
    { concurrency: 2 },
  );
  const refusal = await parallel([1], async (item) => item, { concurrency: NaN }).catch(String);
  const plain = (outcome) => (outcome.status === 'fulfilled' ? outcome.value : String(outcome.reason));
  return { piped: piped.map(plain), doubled: doubled.map(plain), most, refusal };
}

export function shareBudget(cwd: string) {
  const ask = async (prompt: string, maxBudgetUsd?: number) => (await agent({ prompt, cwd, maxBudgetUsd })).reason;
  return withBudget(12, async (budget) => {
    const nested = await withBudget(1, async () => 'ran').catch(String);
    const first = await parallel([() => ask('hungry'), () => ask('quick'), () => ask('capped', 1)], (start) => start());
    const second = await pipeline(['endless', 'endless'], [(prompt) => ask(prompt), () => ask('late')]);
    return { reasons: [...first, ...second].map(({ value }) => value), spentUsd: budget.spentUsd, nested };
  });
}
