// A marketplace is a folder or a git repository with a list of plugins, and says where each of them is.
import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { isMap, parseOrExplain } from '../../core/parse';
import { oneLine } from '../../core/text';
import { droppedKeys, ignoredIn } from '../../platform/configuration/ignored-keys';
import { openJsonFile } from '../../platform/configuration/json-file';
import { absolutePath, realPath, statsOf } from '../../platform/files/paths';
import { complaintOf, Git } from '../../platform/git/git';
import { pathWithin, pluginNameSchema } from './plugin';

const LISTING = '.claude-plugin/marketplace.json';
const MAX_LISTING_MB = 16;

const listingSchema = z.object({
  name: pluginNameSchema,
  plugins: z.array(z.unknown()),
  metadata: z.looseObject({ pluginRoot: z.string().optional() }).optional(),
  renames: z.record(z.string(), z.string().nullable()).default({}),
  ...Object.fromEntries(['owner', 'description', 'version'].map((key) => [key, z.unknown().optional()])),
});

const listedSchema = z.looseObject({
  name: pluginNameSchema,
  source: z.union([z.string(), z.looseObject({ source: z.string() })], 'must be a path, or an object with a "source"'),
  description: z.string().optional().catch(undefined),
});
export type MarketplaceEntry = z.infer<typeof listedSchema>;

const pins = {
  ref: z.string().optional(),
  sha: z
    .string()
    .regex(/^[\da-f]{40}$/i, 'must be the whole id of a commit')
    .optional(),
  path: z.string().optional(),
};
const repositorySchema = z.discriminatedUnion(
  'source',
  [
    z.object({ source: z.literal('github'), repo: z.string(), ...pins }),
    z.object({ source: z.enum(['url', 'git', 'git-subdir']), url: z.string(), ...pins }),
  ],
  {
    error: ({ code }) =>
      code === 'invalid_union' ? 'Longhaul installs only from folders and git repositories' : undefined,
  },
);

export interface GitSource {
  readonly url: string;
  /** A branch, a tag or a commit. */
  readonly ref?: string;
}

export interface Marketplace {
  readonly name: string;
  /** A real path. */
  readonly root: string;
  readonly entries: readonly MarketplaceEntry[];
  /** Where a source that is a bare name starts. */
  readonly pluginRoot: string;
  readonly renames: Readonly<Record<string, string | null>>;
  readonly notices: readonly string[];
}

/** An entry that is not valid costs no other. */
export async function readMarketplace(folder: string): Promise<Marketplace> {
  const root = await realPath(folder);
  const read = await openJsonFile(await pathWithin(root, LISTING), MAX_LISTING_MB);
  if (!read) throw new UserError(`${folder} has no ${LISTING}.`);
  const listing = read(listingSchema);
  const notices = ignoredIn(path.join(root, LISTING), droppedKeys(read(z.unknown()), listing));
  const entries = new Map<string, MarketplaceEntry>();
  for (const [at, written] of listing.plugins.entries()) {
    const what = `Entry ${at + 1} of the marketplace ${listing.name}`;
    try {
      const entry = parseOrExplain(listedSchema, written, what);
      if (entries.has(entry.name)) throw new UserError(`${what} has the name of an earlier one.`);
      entries.set(entry.name, entry);
    } catch (error) {
      const name = isMap(written) && typeof written.name === 'string' ? oneLine(written.name) : 'a plugin';
      notices.push(`Skipped ${name}. ${messageOf(error)}`);
    }
  }
  const { name, metadata, renames } = listing;
  return { name, root, entries: [...entries.values()], pluginRoot: metadata?.pluginRoot ?? '.', renames, notices };
}

/** The folder of a plugin that lies in its marketplace. */
export function folderIn({ root, pluginRoot }: Marketplace, source: string): Promise<string> {
  return pathWithin(root, /^[./]/.test(source) ? source : path.join(pluginRoot, source));
}

/** Where a plugin is that has a repository of its own. */
export function repositoryOf({ name, source }: MarketplaceEntry): GitSource & { readonly path?: string } {
  const parsed = parseOrExplain(repositorySchema, source, `The source of ${name}`);
  const url = parsed.source === 'github' ? parsed.repo : parsed.url;
  return { url: urlOf(url), ref: parsed.sha ?? parsed.ref, path: parsed.path };
}

/** What the user typed: a folder, its listing, a repository with an optional `#ref`, or GitHub's `owner/repo@ref`. */
export function marketplaceSourceOf(written: string, cwd: string): { readonly folder: string } | GitSource {
  const folder = absolutePath(cwd, written).replace(/\/\.claude-plugin(\/marketplace\.json)?$/, '');
  if (statsOf(path.join(folder, LISTING))) return { folder };
  const [, repository = written, ref] =
    /^([\w-][\w.-]*\/[\w.-]+)@(.+)$/.exec(written) ?? /^(.+)#([^#]+)$/.exec(written) ?? [];
  const local = absolutePath(cwd, repository);
  if (statsOf(path.join(local, 'HEAD')) || (ref && statsOf(local))) return { url: local, ref };
  const url = urlOf(repository);
  if (statsOf(local) || !url.includes(':')) throw new UserError(`${folder} is no marketplace: it has no ${LISTING}.`);
  if (url.endsWith('.json'))
    throw new UserError('A marketplace must be a folder or a git repository, not a lone file.');
  return { url, ref };
}

function urlOf(repository: string): string {
  return /^[\w-][\w.-]*\/[\w.-]+$/.test(repository)
    ? `https://github.com/${repository.replace(/\.git$/, '')}.git`
    : repository;
}

export function isOnThisMachine({ url }: GitSource): boolean {
  return !/^[^/]+:/.test(url) || /^file:/i.test(url);
}

/** Without the password or token that a URL may hold. */
export function describeSource({ url, ref }: GitSource): string {
  return url.replace(/(?<=^https?:\/\/)[^/]*@/, '') + (ref ? `#${ref}` : '');
}

/** Checks out one commit, without its history, into a new folder. Returns its id. No hook or submodule comes with it. */
export async function fetchCommit(source: GitSource, folder: string, env: Environment): Promise<string> {
  await fs.mkdir(folder, { recursive: true });
  const git = Git.asUser({ ...env, GIT_TERMINAL_PROMPT: '0' }, folder);
  try {
    await git.run(['init', '--quiet', '--template=']);
    await git.run(['fetch', '--quiet', '--depth=1', '--no-tags', '--', source.url, source.ref ?? 'HEAD']);
    await git.run(['-c', 'core.autocrlf=false', 'checkout', '--quiet', '--detach', 'FETCH_HEAD']);
    return await git.text(['rev-parse', 'HEAD']);
  } catch (error) {
    const cause = complaintOf(error).replaceAll(source.url, describeSource({ url: source.url }));
    throw new UserError(`${describeSource(source)} could not be fetched. ${oneLine(cause, Infinity)}`);
  }
}
