import { jobSchema } from '../../../../src/core/job';
import { planItems } from '../../../../src/features/batch/job/plan';

/** Plans a job that has a prompt and one item, unless `job` says otherwise. */
export function plan(job: Record<string, unknown>, { cwd = '/', output = '' } = {}) {
  const prompt = job.stages ? undefined : 'Fix {{item}}';
  const context = { cwd, runCommand: () => Promise.resolve(output), signal: new AbortController().signal };
  return planItems(jobSchema.parse({ prompt, items: ['a'], ...job }), context);
}

export async function itemsOf(...args: Parameters<typeof plan>) {
  return (await plan(...args)).map(({ item }) => item);
}

export function userError(text: string | RegExp) {
  const message = typeof text === 'string' ? expect.stringContaining(text) : expect.stringMatching(text);
  return { name: 'UserError', message };
}
