import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import type { SettingsLayer } from '../configuration/layer';
import { CHOICE_IN_BRACES, compileGlob, plainLength } from '../files/glob';
import { contains, statsOf, type Trace, trace } from '../files/paths';
import { isInOwnFolder, ownFolders } from '../git/checkout-folders';
import { findProgram, trustedFolders } from '../programs/install';
import { type Domains, parseDomain } from '../proxy/destinations';
import { type InheritedTools, registriesFor } from '../registries/discovery';
import { cachesOf } from './caches';
import { listeningPorts } from './explanations';
import { AGENT_SETTINGS, dotGitPaths, entriesOf, isEmpty, repositoryPaths, type SandboxPaths } from './git-paths';
import { topInTmp } from './path-rules';
import { type SandboxPrograms, workingPrograms } from './probe';
import { plainCachesOf, type Sandbox, stateOf } from './sandbox';
import { choose, listsOf, noticesAbout, opensRegistries, requirerOf, type SandboxLists } from './settings';
import { credentialPaths, startUpPaths } from './usual-paths';

const REFUSER = '/usr/bin/false';

/** Keeps the start of a session short when its workspace is a whole home folder. */
const MAX_FOLDERS = 20_000;
const FOLDERS_AT_ONCE = 64;
const NOT_ENTERED = /\/(\.git|node_modules|\.claude\/worktrees)$/;

/** Paths are absolute. Those of the lists may be globs. */
export interface SandboxRequest extends Partial<SandboxLists> {
  readonly root: string;
  readonly extraRoots: readonly string[];
  readonly userHome: string;
  /** LONGHAUL_HOME. */
  readonly home: string;
  readonly scratchFolder: string;
  readonly outputFolders: readonly string[];
  /** True for --sandbox and false for --no-sandbox. */
  readonly flag: boolean | undefined;
  /** The worker's file that lets no command leave the sandbox, if it has one. */
  readonly requiredBy?: string | undefined;
  /** Only the file tools keep to it then, and they need no program. */
  readonly runsNoCommands?: boolean;
  /** The environment of the session's commands. */
  readonly env: Environment;
  /** The same with the user's secrets, some of which name registries. */
  readonly callersEnv?: Environment;
  /** Whether the workspace's own files may name registries. */
  readonly isTrusted?: boolean | undefined;
  readonly toolConfig?: InheritedTools | undefined;
  readonly notify?: (line: string) => void;
}

/** The sandbox that a session is to have, if any. Throws a UserError if one is wanted and does not work here. */
export async function sandboxOf(
  layers: readonly SettingsLayer[],
  request: SandboxRequest,
): Promise<{ sandbox: Sandbox | undefined; notices: string[] }> {
  const { flag, env, userHome } = request;
  const { isOn, managedBy } = choose(layers, flag);
  const notices = managedBy && flag === !isOn ? [`${managedBy} keeps the sandbox ${isOn ? 'on' : 'off'}.`] : [];
  if (!isOn) return { sandbox: undefined, notices };

  const lists = layers.map((layer) => listsOf(layer, userHome));
  const listed = (name: keyof SandboxLists): string[] => [request, ...lists].flatMap((one) => one[name] ?? []);
  const search = new PathSearch([request.root, ...request.extraRoots].map(real));
  // So that programs can read a `.env` which a rule keeps from the file tools. A manager's denials stand.
  const isManaged = layers.some(({ scope }) => scope === 'managed');
  const opened = isManaged ? [] : await search.expand(lists.flatMap(({ allowRead }) => allowRead));
  const { registries, notices: aboutTools, ...paths } = await pathsOf(request, search, listed, opened);
  const [allowedDomains, deniedDomains] = [listed('allowedDomains'), listed('deniedDomains')];
  const malformed = [...allowedDomains, ...deniedDomains]
    .filter((entry) => !parseDomain(entry))
    .map((entry) => `The sandbox ignores ${JSON.stringify(entry)}: write a domain as host, *.host or host:port.`);

  const programs = await programsFor(request, paths.writable).catch((error: unknown) => {
    const manager = managedBy ?? request.requiredBy;
    const wayOut = manager ? `${manager} requires it.` : 'To run commands unconfined, pass --no-sandbox.';
    throw new UserError(`The sandbox is on, but does not work here: ${messageOf(error)}\n${wayOut}`);
  });
  const sandbox: Sandbox = {
    ...programs,
    ...paths,
    allowedDomains,
    deniedDomains,
    registries: opensRegistries(layers) ? registries : [],
    caches: [...cachesOf(userHome, env, paths.writable), ...(paths.caches ?? [])],
    requiredBy: request.requiredBy ?? requirerOf(layers),
    hostPorts: programs.kind === 'seatbelt' ? listeningPorts() : undefined,
  };
  notices.push(...layers.flatMap(noticesAbout), ...search.notices, ...malformed, ...aboutTools);
  return { sandbox, notices };
}

async function programsFor(request: SandboxRequest, writable: readonly string[]): Promise<SandboxPrograms> {
  const { root, home, env, notify } = request;
  if (request.runsNoCommands)
    return { kind: process.platform === 'darwin' ? 'seatbelt' : 'bubblewrap', program: REFUSER, bash: REFUSER };
  const { uid, mode } = await fs.stat(root);
  if (process.platform === 'linux' && process.getuid?.() === 0 && uid !== 0 && (mode & 0o002) === 0)
    throw new Error(`In it, root cannot write ${root}, which belongs to user ${uid}. Run Longhaul as that user.`);
  return workingPrograms({ ...env, LONGHAUL_HOME: home }, writable, notify);
}

async function pathsOf(
  request: SandboxRequest,
  search: PathSearch,
  listed: (name: keyof SandboxLists) => string[],
  opened: readonly string[],
): Promise<Omit<Sandbox, keyof SandboxPrograms | keyof Domains> & { registries: string[]; notices: string[] }> {
  const { userHome, home, scratchFolder, outputFolders, env, callersEnv = env } = request;
  const { roots } = search;
  const expand = (name: keyof SandboxLists): Promise<string[]> => search.expand(listed(name));
  const [allowWrite, allowRead, denyWrite, denyRead] = await Promise.all([
    expand('allowWrite'),
    expand('allowRead'),
    expand('denyWrite'),
    expand('denyRead').then((files) => files.filter((file) => !opened.includes(file))),
  ]);
  for (const folder of [scratchFolder, ...outputFolders]) await fs.mkdir(folder, { recursive: true, mode: 0o700 });

  const git = await findProgram('git', env, roots);
  const found = [
    ...(await Promise.all(roots.map((root) => repositoryPaths(root, git, env, real(home))))).flat(),
    // In a folder of Longhaul's, nothing unconfined goes by nested settings, and a search would slow every check.
    ...(roots.every((root) => isInOwnFolder(real(home), root)) ? [] : await nestedPaths(search)),
  ];
  const gathered = (name: Exclude<keyof SandboxPaths, 'caches'>): string[] =>
    found.flatMap((paths) => paths[name] ?? []);
  const wanted = [...roots, ...allowWrite.map(real), ...gathered('writable')];
  const own = ownFolders(real(home));
  // Only what is there can be hidden, and a command must not be the one to make it.
  for (const folder of own.filter((one) => wanted.some((writable) => contains(writable, one))))
    await fs.mkdir(folder, { recursive: true, mode: 0o700 });
  // Hundreds of paths share a few folders, and from here on none is made.
  const known = new Map<string, Trace>();
  const resolved = (file: string): string => trace(file, known).target;
  const denied = denyWrite.map(resolved);
  const credentials = credentialPaths(userHome, env).filter((file) => !allowRead.includes(file));
  const settingsIn = (root: string): string[] => AGENT_SETTINGS.map((name) => path.join(root, name));
  const empty = roots.filter(isEmpty);
  const settings = roots.filter((root) => !empty.includes(root)).flatMap(settingsIn);
  const scratch = resolved(scratchFolder);
  const needed = [userHome, ...trustedFolders(env, [])];
  const folder = path.join(stateOf({ scratch }), 'registries');
  const { hidden: withSecrets, ...tools } = registriesFor({ ...request, env: callersEnv, folder, allowRead, denyRead });
  return {
    ...tools,
    scratch,
    writable: unique([
      ...wanted.filter((one) => !denied.some((other) => contains(other, one))),
      scratch,
      plainCachesOf({ scratch }),
    ]),
    // With its target, a secret stays hidden when the link to it is removed.
    hidden: unique(
      [home, ...own, ...credentials, ...withSecrets, ...denyRead].flatMap((file) => [file, resolved(file)]),
    ),
    // In a repository, an empty file would be committed in the place of the real one.
    blank: credentials
      .map(resolved)
      .filter((file) => statsOf(file)?.isFile() && !wanted.some((one) => contains(one, file))),
    readable: unique([
      ...wanted,
      ...gathered('readable'),
      tools.toolConfig.folder,
      ...[...outputFolders, process.execPath, ...allowRead].map(resolved),
      ...needed.flatMap((file) => [file, resolved(file)]).flatMap((file) => topInTmp(file) ?? []),
    ]),
    readOnly: unique([...gathered('readOnly'), ...startUpPaths(userHome), ...tools.toolConfig.files]),
    reserved: unique([...gathered('reserved'), ...settings, ...denyWrite]),
    absent: unique([...gathered('absent'), ...empty.flatMap(settingsIn)]),
    caches: found.flatMap(({ caches = [] }) => caches).slice(0, 1),
  };
}

/** Repositories and settings anywhere in the roots, and the links by which a `.claude` folder reaches out of itself. */
async function nestedPaths(search: PathSearch): Promise<SandboxPaths[]> {
  const entries = await search.inRoots();
  const named = (name: string): string[] => entries.map(({ file }) => file).filter((file) => file.endsWith(`/${name}`));
  const settings = AGENT_SETTINGS.flatMap(named);
  const links = entries.filter(({ file, isLink }) => isLink && settings.some((folder) => contains(folder, file)));
  const repositories = await Promise.all(named('.git').map(dotGitPaths));
  return [{ readOnly: [...settings, ...links.map(({ file }) => file)] }, ...repositories.flat()];
}

const real = (file: string): string => trace(file).target;
const unique = (files: string[]): string[] => [...new Set(files)];

interface FoundPath {
  readonly file: string;
  readonly isLink: boolean;
}

/** A mount needs a path, so whatever is known only by its name or a pattern has to be looked for. */
class PathSearch {
  readonly notices: string[] = [];
  private readonly walks = new Map<string, Promise<FoundPath[]>>();

  constructor(readonly roots: readonly string[]) {}

  async inRoots(): Promise<FoundPath[]> {
    return (await Promise.all(this.roots.map((root) => this.under(root)))).flat();
  }

  /** Plain paths as they are, and for each pattern the paths that match it now. */
  async expand(patterns: readonly string[]): Promise<string[]> {
    return (await Promise.all(patterns.map((pattern) => this.matching(pattern.replace(/\/\*\*$/, '') || '/')))).flat();
  }

  private async matching(pattern: string): Promise<string[]> {
    const parts = pattern.split('/');
    // A folder that is named like a choice must not narrow it, unless it is part of a root's own path.
    const isInRoot = (at: number): boolean =>
      this.roots.some((root) => contains(parts.slice(0, at + 1).join('/'), root));
    const choice = parts.findIndex((part, at) => CHOICE_IN_BRACES.test(part) && !isInRoot(at));
    const plain = plainLength('/', choice < 0 ? parts : parts.slice(0, choice));
    if (plain === parts.length) return [pattern];
    const [start, glob] = [`${parts.slice(0, plain).join('/')}/`, parts.slice(plain).join('/')];
    const base = await fs.realpath(start).catch(() => path.resolve(start));
    const matches = compileGlob(glob, { dot: true, nonegate: true, posix: true });
    const isCovered = base === '/' || this.roots.some((root) => contains(root, base));
    const found = [...(await this.inRoots()), ...(isCovered ? [] : await this.under(base))]
      .map(({ file }) => file)
      .filter((file) => contains(base, file) && matches(path.relative(base, file)));
    // A name such as `[id]` is kept from being made, as any other missing one is.
    const mayBeName = !/[*?]|\{.*,/.test(glob.replaceAll(/\\./gs, ''));
    return mayBeName ? unique([...found, path.join(base, glob.replaceAll(/\\(.)/gs, '$1'))]) : found;
  }

  private under(top: string): Promise<FoundPath[]> {
    const walk = this.walks.get(top) ?? this.walk(top);
    this.walks.set(top, walk);
    return walk;
  }

  private async walk(top: string): Promise<FoundPath[]> {
    const entries: FoundPath[] = [];
    const ahead = [top];
    for (let room = MAX_FOLDERS; ahead.length > 0;) {
      if (room === 0) {
        this.notices.push(`The sandbox looked for protected files in only the top ${MAX_FOLDERS} folders of ${top}.`);
        break;
      }
      const folders = ahead.splice(0, Math.min(room, FOLDERS_AT_ONCE));
      room -= folders.length;
      for (const [at, listing] of (await Promise.all(folders.map(entriesOf))).entries()) {
        for (const entry of listing) {
          const file = `${folders[at] === '/' ? '' : folders[at]}/${entry.name}`;
          entries.push({ file, isLink: entry.isSymbolicLink() });
          if (entry.isDirectory() && !NOT_ENTERED.test(file)) ahead.push(file);
        }
      }
    }
    return entries;
  }
}
