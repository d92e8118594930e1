import { UserError } from '../../../core/errors';
import type { Job } from '../../../core/job';
import { oneLine } from '../../../core/text';
import { keyOf, placeholdersIn } from '../../../engines/templates/placeholders';

const TEMPLATES = ['setup', 'codemod', 'verify', 'protect', 'mayEditChecks', 'testReport', 'commitMessage'];
/** These are checked as templates, or hold the names of items and folders. */
const CHECKED_ELSEWHERE = new Set([...TEMPLATES, 'prompt', 'finalCheck', 'dependsOn', 'cwd']);
const ALWAYS_KNOWN = ['item', 'name', 'previous', 'results'];

/**
 * Refuses a placeholder in a field that is no template. Only a name that the job could fill counts, since such a field
 * may well speak of another template language.
 */
export function assertNoneUnfilled(job: Job, columns: readonly string[] = []): void {
  const known = new Set([...ALWAYS_KNOWN, ...columns].map(keyOf));
  for (const [field, value] of plainFields(job)) {
    const name = textsIn(value)
      .flatMap(placeholdersIn)
      .find((one) => known.has(keyOf(one)));
    if (name === undefined) continue;
    const placeholder = `{{${oneLine(name)}}}`;
    throw new UserError(
      `${field}: ${placeholder} would not be filled here. Placeholders can stand in prompts, ${TEMPLATES.join(', ')}. If you mean the braces themselves, write \\${placeholder}.`,
    );
  }
}

function plainFields({ items, stages = [], ...rest }: Job): [field: string, value: unknown][] {
  const under = (prefix: string, fields: object): [string, unknown][] =>
    Object.entries(fields).flatMap(([key, value]) => (CHECKED_ELSEWHERE.has(key) ? [] : [[prefix + key, value]]));
  return [
    ...under('', rest),
    ...under('items.', Array.isArray(items) ? {} : items),
    ...stages.flatMap((stage, at) => under(`stages.${at}.`, stage)),
  ];
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.entries(value).flat().flatMap(textsIn) : [];
}
