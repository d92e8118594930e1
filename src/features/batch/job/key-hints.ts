// What the author of a job file may have meant by a key that the job does not have.
import { deliverSchema } from '../../../core/delivery';
import { jobSchema } from '../../../core/job';
import { nearestName } from '../../../core/parse';

const { shape } = jobSchema;

/** The keys of each map of a job, by the key that holds it. */
const KEYS: Readonly<Record<string, readonly string[]>> = {
  '': Object.keys(shape),
  items: shape.items.options.flatMap((form) => ('shape' in form ? Object.keys(form.shape) : [])),
  deliver: Object.keys(deliverSchema.shape),
  stages: Object.keys(shape.stages.unwrap().element.shape),
};

/** What other tools, and people, call a key. A word that could stand for two of them, such as `run`, gets no hint. */
const OTHER_NAMES: Readonly<Record<string, string>> = {
  verify: 'check checks test tests validate validation verification lint checkCommand testCommand verifyCommand',
  prompt: 'task instruction instructions goal message',
  items: 'files paths targets inputs list tasks each forEach matrix',
  stages: 'steps phases pipeline',
  setup: 'install prepare init bootstrap before beforeScript',
  codemod: 'transform autofix',
  finalCheck: 'finalTest finalVerify afterAll',
  testReport: 'junit',
  protect: 'protected readOnly doNotEdit',
  dependsOn: 'needs deps dependencies requires',
  concurrency: 'parallel parallelism maxParallel maxConcurrency workers jobs threads',
  maxBudgetUsd: 'budget budgetUsd maxBudget maxCost maxCostUsd cost',
  deadline: 'timeout timeLimit maxTime',
  verifyAttempts: 'retries maxRetries attempts maxAttempts',
  maxTurns: 'turns maxSteps',
  rounds: 'maxRounds',
  allowedTools: 'tools allow permissions',
  disallowedTools: 'deny deniedTools',
  permissionMode: 'mode',
  passEnv: 'env environment',
  outputSchema: 'schema jsonSchema',
  commitMessage: 'commit commitMsg',
  branch: 'branchName',
  base: 'baseBranch baseRef ref',
  repo: 'repository',
  repos: 'repositories',
  deliver: 'delivery pr prs pullRequest pullRequests',
  glob: 'pattern',
  groupBy: 'group',
  splitBy: 'split groupBy',
  follow: 'watch',
  forge: 'provider',
};

/** `max_turns` and `max-turns` are `maxTurns`. */
const folded = (key: string): string => key.toLowerCase().replace(/[-_ ]/g, '');

/** What to add to the refusal of `key`, in the map at `path`. */
export function hintFor(key: string, [holder = '']: readonly PropertyKey[]): string | undefined {
  const word = folded(key);
  const here = KEYS[String(holder)] ?? [];
  const meansIt = (known: string): boolean =>
    [known, ...(OTHER_NAMES[known]?.split(' ') ?? [])].some((name) => folded(name) === word);

  const renamed = here.find(meansIt);
  if (renamed) return `Did you mean ${renamed}?`;
  // A `name` or a `title` at the top is meant for the job, and a `command` could be any of several.
  for (const [other, keys] of /^(?:name|title|command)$/.test(word) ? [] : Object.entries(KEYS)) {
    const misplaced = keys.find(meansIt);
    if (misplaced) return `Did you mean ${misplaced}, ${other ? `under ${other}` : 'at the top of the job'}?`;
  }
  // Keys are short and many, so any more slips would turn `name` into `base`.
  const misspelt = nearestName(word, here, Math.floor(word.length / 4));
  return misspelt && `Did you mean ${misspelt}?`;
}
