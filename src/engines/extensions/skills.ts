import path from 'node:path';
import { parse as parseJson } from 'jsonc-parser';
import { z } from 'zod';
import { UserError } from '../../core/errors';
import { isMap } from '../../core/parse';
import { oneLine } from '../../core/text';
import { droppedKeys, IgnoredKeys } from '../../platform/configuration/ignored-keys';
import { inlineCommandsOf } from './arguments';
import type { Found, ConfigLocations, Skill } from './definitions';
import { type ClaudeFolder, claudeFoldersIn, markdownUnder, readEach, readMarkdown, TRUST_IT } from './discovery';
import * as field from './fields';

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

type SkillSource = ClaudeFolder & { readonly ignored: IgnoredKeys };

export async function findSkills(places: ConfigLocations): Promise<Found<Skill>> {
  const sources = await claudeFoldersIn(places);
  const ignored = new IgnoredKeys('skills and commands');
  const groups = [skillsIn, commandsIn].flatMap((foundIn) => sources.map((source) => foundIn({ ...source, ignored })));
  const { found, notices } = field.firstOfEachName(await Promise.all(groups));
  return { found, notices: [...notices, ...ignored.notices] };
}

async function skillsIn(source: SkillSource): Promise<Found<Skill>> {
  const top = path.join(source.folder, 'skills');
  const isSkill = (file: string): boolean => /\/skill\.md$/i.test(file) && path.dirname(file) !== top;
  const files = await markdownUnder(top, source.confinedTo, isSkill);
  return readEach({ ...files, found: files.found.filter(isSkill) }, (file) => {
    const folder = path.dirname(file);
    return readSkill(file, source, path.basename(folder), folder);
  });
}

async function commandsIn(source: SkillSource): Promise<Found<Skill>> {
  const top = path.join(source.folder, 'commands');
  const nameOf = (file: string): string => path.relative(top, file).replace(/\.md$/i, '').replaceAll('/', ':');
  return readEach(await markdownUnder(top, source.confinedTo), (file) => readSkill(file, source, nameOf(file)));
}

/** `name` comes from the file's place. A skill's frontmatter may give another, and a command's may not. */
async function readSkill(file: string, source: SkillSource, name: string, folder?: string): Promise<Found<Skill>> {
  const { fields, body } = await readMarkdown(file, source);
  if (!fields && body === '') throw new UserError('It is empty. Write its instructions, or remove it.');
  const keys = field.parse(skillKeysSchema, folder ? { name, ...fields } : { ...fields, name });
  const isTrusted = source.confinedTo === undefined;
  const wanted = keys['allowed-tools'];
  const { found: allowedTools, notices } = field.wellFormedRules(isTrusted ? wanted : [], 'allow', file);
  if (!isTrusted && wanted.length > 0) notices.push(`The allowed-tools of ${file} are ignored. ${TRUST_IT}`);
  if (!isTrusted && inlineCommandsOf(body).length > 0)
    notices.push(`The inline commands of ${file} will not run. ${TRUST_IT}`);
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
    allowedTools,
    disallowedTools: [...keys['disallowed-tools'], ...keys.disallowedTools],
    requiredEnv: requiredEnv(keys.metadata),
    runsIn: keys.context === 'fork' ? (keys.agent ?? DEFAULT_AGENT) : undefined,
  };
  const withoutEffect = {
    name: !folder && fields?.name !== undefined && fields.name !== name,
    context: keys.context && !skill.runsIn,
    'model without "context: fork"': keys.model && !skill.runsIn,
    'agent without "context: fork"': keys.agent && !skill.runsIn,
  };
  source.ignored.add(file, [
    ...droppedKeys(fields, keys),
    ...Object.entries(withoutEffect).flatMap(([key, isSet]) => (isSet ? key : [])),
    ...ignoredMetadata(keys.metadata),
  ]);
  return { found: [skill], notices };
}

/** A heading serves only if there is nothing else. */
function firstParagraph(body: string): string {
  const paragraphs = body.replaceAll(/^#+ .*/gm, '').split(/\n\s*\n/);
  return paragraphs.find((one) => one.trim() !== '') ?? body.replace(/^#+ /, '');
}

function vendorsIn(metadata: unknown): unknown {
  return typeof metadata === 'string' ? parseJson(metadata) : metadata;
}

function requiredEnv(metadata: unknown): string[] {
  const vendors = vendorsIn(metadata);
  const all = isMap(vendors) ? [vendors, ...Object.values(vendors)] : [];
  return [...new Set(all.flatMap((vendor) => vendorSchema.safeParse(vendor).data?.requires.env ?? []))];
}

function ignoredMetadata(metadata: unknown): string[] {
  const vendors = vendorsIn(metadata);
  if (!isMap(vendors) || requiredEnv(vendors).length === 0) return metadata === undefined ? [] : ['metadata'];
  const read = (vendor: unknown): object | undefined => vendorSchema.safeParse(vendor).data;
  const nested = Object.entries(vendors).map(([key, vendor]) => [key, read(vendor)] as const);
  return droppedKeys(
    vendors,
    { ...Object.fromEntries(nested.filter(([, one]) => one)), ...read(vendors) },
    'metadata.',
  );
}
