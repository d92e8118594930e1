import path from 'node:path';
import { parse as parseJson } from 'jsonc-parser';
import { z } from 'zod';
import { UserError } from '../../core/errors';
import { isMap, parseOrExplain } from '../../core/parse';
import { oneLine } from '../../core/text';
import { hasInlineCommands } from './arguments';
import type { Found, Places, Skill } from './definitions';
import {
  markdownUnder,
  readFound,
  readText,
  realWithin,
  type ClaudeFolder,
  claudeFoldersIn,
  TRUST_IT,
} from './discovery';
import * as field from './fields';
import { parseMarkdown } from './frontmatter';

const DEFAULT_AGENT = 'general-purpose';

export const skillKeysSchema = z.object({
  name: field.name.optional(),
  description: field.prose.optional(),
  when_to_use: field.prose.optional(),
  'argument-hint': field.prose.optional().catch(undefined),
  arguments: z.union([field.words, z.array(z.object({ name: z.string() }).transform(({ name }) => name))]).catch([]),
  'disable-model-invocation': field.flag.default(false),
  'user-invocable': field.flag.default(true),
  'allowed-tools': field.rules.default([]),
  'disallowed-tools': field.denyRules.default([]),
  disallowedTools: field.denyRules.default([]),
  model: field.model.optional(),
  context: z.unknown().optional(),
  agent: field.name.optional(),
  hooks: z.unknown().optional(),
  metadata: z.unknown().optional(),
});

const vendorSchema = z.object({ requires: z.object({ env: field.words }) });

/** What a file's place says about it. */
interface Origin {
  readonly source: ClaudeFolder;
  readonly name: string;
  readonly folder?: string;
}

export async function findSkills(places: Places): Promise<Found<Skill>> {
  const { managed, user, project } = await claudeFoldersIn(places);
  const sources = [managed, user, project].filter((source) => source !== undefined);
  return field.firstOfEachName(await Promise.all([...sources.map(skillsIn), ...sources.map(commandsIn)]));
}

async function skillsIn(source: ClaudeFolder): Promise<Found<Skill>> {
  const top = path.join(source.folder, 'skills');
  const isSkill = (file: string): boolean => /\/skill\.md$/i.test(file) && path.dirname(file) !== top;
  const files = await markdownUnder(top, source.confinedTo, (all) => all.find(isSkill));
  return readFound({ ...files, found: files.found.filter(isSkill) }, (file) => {
    const folder = path.dirname(file);
    return readSkill(file, { source, folder, name: path.basename(folder) });
  });
}

async function commandsIn(source: ClaudeFolder): Promise<Found<Skill>> {
  const top = path.join(source.folder, 'commands');
  const files = await markdownUnder(top, source.confinedTo);
  return readFound(files, (file) =>
    readSkill(file, { source, name: path.relative(top, file).replace(/\.md$/i, '').replaceAll('/', ':') }),
  );
}

async function readSkill(file: string, { source, name, folder }: Origin): Promise<Found<Skill>> {
  const { fields, body } = parseMarkdown(await readText(await realWithin(source.confinedTo, file)));
  if (!fields && body === '') throw new UserError('It is empty. Write its instructions, or remove it.');
  const keys = parseOrExplain(skillKeysSchema, { name, ...fields, ...(folder ? {} : { name }) }, 'Its frontmatter');
  const isTrusted = source.confinedTo === undefined;
  const allowed = allowRules(keys['allowed-tools'], file, isTrusted);
  const notices = allowed.notices;
  if (!isTrusted && hasInlineCommands(body)) notices.push(`The inline commands of ${file} will not run. ${TRUST_IT}`);
  if (keys.hooks) notices.push(`The hooks of ${file} are not supported in a skill. Move them to a settings file.`);

  const description = [keys.description || firstParagraph(body), keys.when_to_use].join(' ');
  const skill: Skill = {
    name: keys.name ?? name,
    description: oneLine(description, field.MAX_DESCRIPTION_CHARS),
    body,
    file,
    folder,
    scope: source.scope,
    isTrusted,
    model: keys.model,
    argumentHint: keys['argument-hint'],
    argumentNames: keys.arguments,
    isForModel: !keys['disable-model-invocation'],
    isForUser: keys['user-invocable'],
    allowedTools: allowed.found,
    disallowedTools: [...keys['disallowed-tools'], ...keys.disallowedTools],
    requiredEnv: requiredEnv(keys.metadata),
    runsIn: keys.context === 'fork' ? (keys.agent ?? DEFAULT_AGENT) : undefined,
  };
  return { found: [skill], notices };
}

function allowRules(rules: readonly string[], file: string, isTrusted: boolean): Found<string> {
  if (!isTrusted && rules.length > 0) {
    return { found: [], notices: [`The allowed-tools of ${file} are ignored. ${TRUST_IT}`] };
  }
  return field.wellFormedRules(rules, 'allow', file);
}

/** A heading serves only if there is nothing else. */
function firstParagraph(body: string): string {
  const paragraphs = body.replaceAll(/^#+ .*/gm, '').split(/\n\s*\n/);
  return paragraphs.find((one) => one.trim() !== '') ?? body.replace(/^#+ /, '');
}

function requiredEnv(metadata: unknown): string[] {
  const vendors: unknown = typeof metadata === 'string' ? parseJson(metadata) : metadata;
  const all = isMap(vendors) ? [vendors, ...Object.values(vendors)] : [];
  return [...new Set(all.flatMap((vendor) => vendorSchema.safeParse(vendor).data?.requires.env ?? []))];
}
