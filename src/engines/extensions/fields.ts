/** What the frontmatter of skills and of agents has in common. */
import { z } from 'zod';
import { parseOrExplain } from '../../core/parse';
import { oneLine } from '../../core/text';
import { MODEL_ALIASES } from '../model/model-ids';
import { type Behaviour, readRule, splitRules } from '../permissions/rule-syntax';
import type { Definition, Found } from './definitions';

const MAX_NAME_CHARS = 128;
export const MAX_DESCRIPTION_CHARS = 1536;

export function parse<T>(schema: z.ZodType<T>, fields: unknown): T {
  return parseOrExplain(schema, fields, 'Its frontmatter');
}

export const text = z.union([z.string(), z.number(), z.boolean()], 'must be text').transform(String);

export const prose = z
  .union([text, z.array(text)], 'must be text')
  .transform((value) => [value].flat().join(' ').trim());

/** A name is typed after a slash and written in rules, so it is one word. */
export const name = text
  .transform((value) => oneLine(value, Infinity).replaceAll(' ', '-'))
  .pipe(z.string().min(1).max(MAX_NAME_CHARS));

export const flag = z.union([z.boolean(), text.pipe(z.stringbool())], 'must be true or false');

export const words = z
  .union([z.string(), z.array(z.string())], 'must be a list, or words with commas between them')
  .transform((value) => [value].flat().flatMap((one) => one.split(/[\s,，]+/)))
  .transform((all) => all.filter(Boolean));

/** YAML cuts `[Agent(a, b)]` at the comma, so the items are joined before they are split. */
export const rules = z
  .union([z.string(), z.array(z.string())], 'must be a list of tools, such as Read, Bash(git *)')
  .transform((value) => [value].flat().join(', '))
  .transform((list) => splitRules(list.replaceAll(/(?<=[\w)])[，、](?=\s*[A-Za-z])/g, ',')))
  .transform((all) => all.map((rule) => unquoted(rule).replace(/^Task(?=\(|$)/, 'Agent')));

/** Leaving out a malformed one would widen rights, so the whole file is refused. */
export const denyRules = rules.superRefine((all, context) => {
  for (const rule of all) {
    const reading = readRule(rule, 'deny');
    if ('malformed' in reading) context.addIssue(`the rule ${oneLine(rule)} is malformed: ${reading.malformed}`);
  }
});

export const model = text.transform((value) => {
  const alias = value.trim().toLowerCase();
  return alias === 'inherit' ? undefined : (MODEL_ALIASES.get(alias) ?? value.trim());
});

/** For the items of a list that was not YAML. */
export function unquoted(item: string): string {
  return item.replace(/^(["'])(.*)\1$/, '$2');
}

/** Leaving out a malformed rule is safe where rules grant. */
export function wellFormedRules(all: readonly string[], behaviour: Behaviour, file: string): Found<string> {
  const kept: Found<string> = { found: [], notices: [] };
  for (const rule of all) {
    const reading = readRule(rule, behaviour);
    if ('malformed' in reading)
      kept.notices.push(`The entry ${oneLine(rule)} in ${file} is ignored: ${reading.malformed}.`);
    else kept.found.push(rule);
  }
  return kept;
}

/** The first of each name, sorted. To override one from another scope is intended; within a scope, or of a plugin's, it is a slip. */
export function firstOfEachName<T extends Definition>(groups: readonly Found<T>[]): Found<T> {
  const winners = new Map<string, T>();
  const notices: string[] = [];
  for (const group of groups) {
    notices.push(...group.notices);
    for (const one of group.found) {
      const winner = winners.get(one.name);
      if (!winner) winners.set(one.name, one);
      else if (one.plugin || group.found.includes(winner)) {
        notices.push(`Skipped ${one.file}. ${winner.file} is also named ${one.name}. Rename one of them.`);
      }
    }
  }
  return { found: [...winners.values()].sort((a, b) => (a.name < b.name ? -1 : 1)), notices };
}
