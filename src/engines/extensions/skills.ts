import path from 'node:path';
import { parse as parseJson } from 'jsonc-parser';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { isMap } from '../../core/parse';
import { EFFORTS } from '../../core/session-input';
import { oneLine } from '../../core/text';
import { droppedKeys, IgnoredKeys } from '../../platform/configuration/ignored-keys';
import { withVariables } from '../../platform/configuration/layer';
import { findProgram } from '../../platform/programs/install';
import { ignoredHookKeys } from '../hooks/settings';
import { inlineCommandsOf } from './arguments';
import type { Found, ConfigLocations, Skill } from './definitions';
import {
  type ClaudeFolder,
  claudeFoldersIn,
  markdownUnder,
  pluginPathsIn,
  readEach,
  readMarkdown,
  together,
  TRUST_IT,
} from './discovery';
import * as field from './fields';
import { ruleSchema } from './instructions';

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
  effort: z.string().toLowerCase().pipe(z.enum(EFFORTS)).optional().catch(undefined),
  paths: ruleSchema.shape.paths,
  context: z.unknown().optional(),
  agent: field.name.optional(),
  hooks: z.unknown().optional(),
  metadata: z.unknown().optional(),
});

const vendorSchema = z.object({
  requires: z.object({ env: field.words.default([]), bins: field.words.default([]), anyBins: field.words.default([]) }),
});

type SkillSource = ClaudeFolder & { readonly ignored: IgnoredKeys };

export async function findSkills(places: ConfigLocations): Promise<Found<Skill>> {
  const sources = await claudeFoldersIn(places);
  const ignored = new IgnoredKeys('skills and commands');
  const groups: Found<Skill>[] = [];
  for (const [kind, foundIn] of [
    ['skills', skillsIn],
    ['commands', commandsIn],
  ] as const) {
    const own = sources.map((source) => ({ source, tops: [path.join(source.folder, kind)] }));
    for (const { source, tops } of [...own, ...pluginPathsIn(places, kind)])
      groups.push(together(await Promise.all(tops.map((top) => foundIn(top, { ...source, ignored })))));
  }
  const { found, notices } = field.firstOfEachName(groups);
  return { found, notices: [...notices, ...ignored.notices] };
}

async function skillsIn(top: string, source: SkillSource): Promise<Found<Skill>> {
  // A plugin may name a skill's own folder.
  const shared = path.join(source.folder, 'skills');
  const isSkill = (file: string): boolean => /\/skill\.md$/i.test(file) && path.dirname(file) !== shared;
  const files = await markdownUnder(top, source, isSkill);
  const strays = files.found
    .filter((file) => path.dirname(file) === shared && !/\/readme\b[^/]*$/i.test(file))
    .map((file) => `Skipped ${file}. A skill is a file named SKILL.md, in a folder of its own.`);
  return readEach({ found: files.found.filter(isSkill), notices: [...files.notices, ...strays] }, (file) => {
    const folder = path.dirname(file);
    const name = source.plugin && folder === source.folder ? source.plugin.name : path.basename(folder);
    return readSkill(file, source, name, folder);
  });
}

async function commandsIn(top: string, source: SkillSource): Promise<Found<Skill>> {
  const nameOf = (file: string): string =>
    (path.relative(top, file) || path.basename(file)).replace(/\.md$/i, '').replaceAll('/', ':');
  return readEach(await markdownUnder(top, source), (file) => readSkill(file, source, nameOf(file)));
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
  if (!isTrusted && keys.hooks) notices.push(`The hooks of ${file} will not run. ${TRUST_IT}`);
  // Without a guard that is malformed, the skill would do what its author meant to prevent.
  const inHooks = ignoredHookKeys({
    source: file,
    skill: name,
    read: (schema) => field.parse(schema, { hooks: keys.hooks }),
  });
  const { plugin } = source;
  const needs = requirementsIn(keys.metadata);
  const programs = needs
    .flatMap(({ bins, anyBins }) => [...bins.map((one) => [one]), anyBins])
    .filter((any) => any.length > 0);
  const ownName = keys.name ?? name;

  const description = [keys.description || firstParagraph(body), keys.when_to_use].join(' ');
  const skill: Skill = {
    name: plugin && !ownName.startsWith(`${plugin.name}:`) ? `${plugin.name}:${ownName}` : ownName,
    plugin,
    description: oneLine(description, field.MAX_DESCRIPTION_CHARS),
    // Only the names of a plugin's options change here. Values are filled in once commands and text are apart.
    body: plugin ? withVariables(body) : body,
    file,
    folder,
    scope: source.scope,
    isTrusted,
    model: keys.model,
    effort: keys.effort,
    hooks: isTrusted ? keys.hooks : undefined,
    paths: keys.paths.length > 0 ? keys.paths : undefined,
    argumentHint: keys['argument-hint'],
    argumentNames: keys.arguments,
    isForModel: !keys['disable-model-invocation'],
    isForUser: keys['user-invocable'],
    allowedTools,
    disallowedTools: [...keys['disallowed-tools'], ...keys.disallowedTools],
    requiredEnv: [...new Set(needs.flatMap(({ env }) => env))],
    requiredPrograms: programs.length > 0 ? programs : undefined,
    runsIn: keys.context === 'fork' ? (keys.agent ?? DEFAULT_AGENT) : undefined,
  };
  const withoutEffect = {
    name: !folder && fields?.name !== undefined && fields.name !== name,
    effort: fields?.effort !== undefined && !keys.effort,
    context: keys.context && !skill.runsIn,
    'model without "context: fork"': keys.model && !skill.runsIn,
    'agent without "context: fork"': keys.agent && !skill.runsIn,
  };
  source.ignored.add(file, [
    ...droppedKeys(fields, keys),
    ...Object.entries(withoutEffect).flatMap(([key, isSet]) => (isSet ? key : [])),
    ...ignoredMetadata(keys.metadata),
    ...inHooks,
  ]);
  return { found: [skill], notices };
}

/** The variables and the programs that a skill declares, and `env` lacks. */
export async function lackedBy(
  { requiredEnv, requiredPrograms = [] }: Skill,
  env: Environment,
): Promise<Record<'variables' | 'programs', string[]>> {
  const programs: string[] = [];
  for (const any of requiredPrograms) {
    const found = await Promise.all(any.map((program) => findProgram(program, env)));
    if (!found.some(Boolean)) programs.push(any.join(' or '));
  }
  return { variables: requiredEnv.filter((name) => !env[name]), programs };
}

/** A heading serves only if there is nothing else. */
function firstParagraph(body: string): string {
  const paragraphs = body.replaceAll(/^#+ .*/gm, '').split(/\n\s*\n/);
  return paragraphs.find((one) => one.trim() !== '') ?? body.replace(/^#+ /, '');
}

function vendorsIn(metadata: unknown): unknown {
  return typeof metadata === 'string' ? parseJson(metadata) : metadata;
}

function requirementsIn(metadata: unknown): z.infer<typeof vendorSchema>['requires'][] {
  const vendors = vendorsIn(metadata);
  const all = isMap(vendors) ? [vendors, ...Object.values(vendors)] : [];
  return all.flatMap((vendor) => vendorSchema.safeParse(vendor).data?.requires ?? []);
}

function ignoredMetadata(metadata: unknown): string[] {
  const vendors = vendorsIn(metadata);
  if (!isMap(vendors) || requirementsIn(vendors).length === 0) return metadata === undefined ? [] : ['metadata'];
  const read = (vendor: unknown): object | undefined => vendorSchema.safeParse(vendor).data;
  const nested = Object.entries(vendors).map(([key, vendor]) => [key, read(vendor)] as const);
  return droppedKeys(
    vendors,
    { ...Object.fromEntries(nested.filter(([, one]) => one)), ...read(vendors) },
    'metadata.',
  );
}
