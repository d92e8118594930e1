import path from 'node:path';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { type RawPath, splitNames } from '../files/raw-names';
import { type ProgramExit, type Invocation, launch, streamProgram } from '../processes/program';

const NO_PROGRAMS = ['-c', 'core.fsmonitor=', '-c', 'core.hooksPath=/dev/null'];

/** A partial clone would otherwise fetch what it lacks, through a program that its config names. */
export const NO_FETCHING = { GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: '' };

export const PLAIN_FETCH = ['--quiet', '--no-tags', '--no-write-fetch-head', '--no-auto-gc', '--no-recurse-submodules'];
export const PLAIN_PUSH = [
  '--quiet',
  '--atomic',
  '--no-verify',
  '--no-follow-tags',
  '--no-signed',
  '--recurse-submodules=no',
];

const ISOLATED = {
  LC_ALL: 'C',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_ATTR_NOSYSTEM: '1',
  GIT_OPTIONAL_LOCKS: '0',
  ...NO_FETCHING,
};

/** These say which repository is meant, as they do inside a hook. */
const LOCATING = /^GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|PREFIX)$/;

export class GitMissing extends UserError {}

export class GitFailed extends Error {
  override readonly name = 'GitFailed';

  constructor(
    readonly status: number | null,
    args: string[],
    readonly complaint: string,
  ) {
    super(`git ${args.join(' ')} failed: ${complaint.trim()}`);
  }
}

/** For `catch`: undefined if git ran and failed. It throws what is no verdict of git's, such as an abort. */
export function ignoringGitFailure(error: unknown): undefined {
  if (error instanceof GitFailed) return undefined;
  throw error;
}

/** What git said, without the command. */
export const complaintOf = (error: unknown): string =>
  error instanceof GitFailed ? error.complaint.trim() : messageOf(error);

/** Runs git in one folder. It runs no hook, and sees only the variables that it is given here. */
export class Git {
  private constructor(
    readonly folder: string,
    private readonly variables: Environment,
    private readonly signal?: AbortSignal,
  ) {}

  /** It reads no config but the repository's, and fetches nothing. */
  static isolated(env: Environment, folder: string): Git {
    // A relative entry would find a `git` that the agent wrote into the workspace.
    const folders = (env.PATH ?? '').split(path.delimiter).filter((one) => path.isAbsolute(one));
    return new Git(folder, { ...ISOLATED, PATH: folders.join(path.delimiter) || '/usr/bin' });
  }

  /** It also reads the user's config, which says where their own ignore file is, and whose repositories they trust. */
  static withUserConfig(env: Environment, folder: string): Git {
    return Git.isolated(env, folder).with({ HOME: env.HOME, XDG_CONFIG_HOME: env.XDG_CONFIG_HOME });
  }

  /** It also has the user's variables, agents and credential helpers, and is free to fetch. */
  static asUser(env: Environment, folder: string): Git {
    const { PATH, LC_ALL, GIT_OPTIONAL_LOCKS } = Git.isolated(env, folder).variables;
    const own = Object.fromEntries(Object.entries(env).filter(([name]) => !LOCATING.test(name)));
    return new Git(folder, { ...own, PATH, LC_ALL, GIT_OPTIONAL_LOCKS, GIT_ALLOW_PROTOCOL: 'file:git:http:https:ssh' });
  }

  with(variables: Environment, folder = this.folder): Git {
    return new Git(folder, { ...this.variables, ...variables }, this.signal);
  }

  /** For the checkout whose top is `top`. Its repository is named outright, so git looks for no other. */
  inRepository(top: string): Git {
    return this.with({ GIT_DIR: '.git', GIT_WORK_TREE: '.' }, top);
  }

  /** These settings override every config file, and take the place of any that were given before. */
  withSettings(settings: Environment): Git {
    return this.with(configured(Object.entries(settings)));
  }

  /** These follow the ones that were given before. Like those, they are in no argument. */
  withMoreSettings(settings: readonly GitSetting[]): Git {
    return this.with(configured(settings, Number(this.variables.GIT_CONFIG_COUNT ?? 0)));
  }

  /** Adds a time limit to any signal that it has. */
  within(ms: number): Git {
    return this.until(AbortSignal.any([AbortSignal.timeout(ms), ...(this.signal ? [this.signal] : [])]));
  }

  until(signal: AbortSignal | undefined): Git {
    return new Git(this.folder, this.variables, signal);
  }

  async run(args: string[], input?: Buffer): Promise<Buffer> {
    const completed = await launch(this.invocation(args, input), this.signal);
    this.expectSuccess(completed, args);
    return completed.output;
  }

  async text(args: string[], input?: Buffer): Promise<string> {
    return lineOf(await this.run(args, input));
  }

  /** For the commands that are given `-z`. */
  async names(args: string[], input?: Buffer): Promise<RawPath[]> {
    return splitNames(await this.run(args, input));
  }

  /** For the commands that say "no" by their exit status. */
  async answer(args: string[]): Promise<{ text: string; isYes: boolean }> {
    const completed = await launch(this.invocation(args), this.signal);
    if (completed.status !== 1) this.expectSuccess(completed, args);
    return { text: lineOf(completed.output), isYes: completed.status === 0 };
  }

  /** The same, with undefined for a no. */
  async ask(args: string[]): Promise<string | undefined> {
    const { text, isYes } = await this.answer(args);
    return isYes ? text : undefined;
  }

  async *stream(args: string[]): AsyncGenerator<Buffer> {
    this.expectSuccess(yield* streamProgram(this.invocation(args), this.signal), args);
  }

  private invocation(args: string[], input?: Buffer): Invocation {
    this.signal?.throwIfAborted();
    // With -C in place of a working directory, ENOENT can only mean that git itself is missing.
    return { program: 'git', args: ['-C', this.folder, ...NO_PROGRAMS, ...args], env: this.variables, input };
  }

  private expectSuccess({ status, complaint, fault }: ProgramExit, args: string[]): void {
    this.signal?.throwIfAborted();
    if (fault === 'ENOENT') throw new GitMissing('git is not on the PATH. Install it.');
    if (fault) throw new Error(`git could not be started: ${fault}`);
    if (status !== 0) throw new GitFailed(status, args, complaint);
  }
}

const lineOf = (output: Buffer): string => output.toString().replace(/\n$/, '');

type GitSetting = readonly [key: string, value: string | undefined];

function configured(settings: readonly GitSetting[], earlier = 0): Environment {
  const entries = settings.filter(([, value]) => value !== undefined);
  const variables: Record<string, string | undefined> = { GIT_CONFIG_COUNT: String(earlier + entries.length) };
  entries.forEach(([key, value], at) => {
    variables[`GIT_CONFIG_KEY_${earlier + at}`] = key;
    variables[`GIT_CONFIG_VALUE_${earlier + at}`] = value;
  });
  return variables;
}
