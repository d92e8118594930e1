import type { EventOf } from '../../core/events';
import { plural } from '../../core/text';

const WORDS = new Map<string, readonly [verb: string, noun: string]>([
  ['Read', ['read', 'file']],
  ['Edit', ['made', 'edit']],
  ['Write', ['wrote', 'file']],
  ['Bash', ['ran', 'command']],
  ['Glob', ['made', 'look-up']],
  ['Grep', ['made', 'look-up']],
  ['WebFetch', ['fetched', 'page']],
  ['Agent', ['started', 'subagent']],
]);

/** Such as "read 2 files, ran 1 command, 1 call did not succeed". */
export function roundSummary(calls: readonly Pick<EventOf<'tool_end'>, 'tool' | 'status'>[]): string {
  const done = calls
    .filter(({ status }) => status === 'ok')
    .map(({ tool }) => WORDS.get(tool) ?? ['made', `${tool} call`]);
  const phrases = done.map(([verb, noun]) => {
    const count = done.filter((other) => other[0] === verb && other[1] === noun).length;
    return `${verb} ${plural(count, noun)}`;
  });
  const failed = calls.length - done.length;
  return [...new Set(phrases), ...(failed > 0 ? [`${plural(failed, 'call')} did not succeed`] : [])].join(', ');
}
