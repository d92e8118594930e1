import path from 'node:path';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { launch } from '../processes/launcher-link';
import { type Ending, type Invocation, streamProgram } from '../processes/program';

const NO_PROGRAMS = ['-c', 'core.fsmonitor=', '-c', 'core.hooksPath=/dev/null'];

/** A partial clone would otherwise fetch what it lacks, through a program that its config names. */
export const NO_FETCHING = { GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: '' };

const SEALED = {
  LC_ALL: 'C',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_ATTR_NOSYSTEM: '1',
  GIT_OPTIONAL_LOCKS: '0',
  ...NO_FETCHING,
};

/** These say which repository is meant, as they do inside a hook. */
const LOCATING = /^GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|PREFIX)$/;

export interface Answer {
  readonly output: Buffer;
  readonly isYes: boolean;
}

export class GitMissing extends UserError {}

export class GitFailed extends Error {
  override readonly name = 'GitFailed';

  constructor(
    readonly status: number | null,
    args: string[],
    complaint: string,
  ) {
    super(`git ${args.join(' ')} failed: ${complaint.trim()}`);
  }
}

/** The git program, which sees only the variables that it is given here. */
export class Git {
  private constructor(
    private readonly variables: Environment,
    private readonly signal?: AbortSignal,
  ) {}

  static on(env: Environment): Git {
    // A relative entry would find a `git` that the agent wrote into the workspace.
    const folders = (env.PATH ?? '').split(path.delimiter).filter((folder) => path.isAbsolute(folder));
    return new Git({ ...SEALED, PATH: folders.join(path.delimiter) || '/usr/bin' });
  }

  /** With the user's config, agents and credential helpers, and free to fetch. It still runs no hook. */
  static asUser(env: Environment): Git {
    const { PATH, LC_ALL, GIT_OPTIONAL_LOCKS } = Git.on(env).variables;
    const own = Object.fromEntries(Object.entries(env).filter(([name]) => !LOCATING.test(name)));
    return new Git({ ...own, PATH, LC_ALL, GIT_OPTIONAL_LOCKS, GIT_ALLOW_PROTOCOL: 'file:git:http:https:ssh' });
  }

  with(variables: Environment): Git {
    return new Git({ ...this.variables, ...variables }, this.signal);
  }

  until(signal: AbortSignal | undefined): Git {
    return new Git(this.variables, signal);
  }

  async run(folder: string, args: string[], input?: Buffer): Promise<Buffer> {
    const completed = await launch(this.invocation(folder, args, input), this.signal);
    this.expectSuccess(completed, args);
    return completed.output;
  }

  async answer(folder: string, args: string[]): Promise<Answer> {
    const completed = await launch(this.invocation(folder, args), this.signal);
    if (completed.status !== 1) this.expectSuccess(completed, args);
    return { output: completed.output, isYes: completed.status === 0 };
  }

  async *stream(folder: string, args: string[]): AsyncGenerator<Buffer> {
    this.expectSuccess(yield* streamProgram(this.invocation(folder, args), this.signal), args);
  }

  private invocation(folder: string, args: string[], input?: Buffer): Invocation {
    this.signal?.throwIfAborted();
    // With -C in place of a working directory, ENOENT can only mean that git itself is missing.
    return { program: 'git', args: ['-C', folder, ...NO_PROGRAMS, ...args], env: this.variables, input };
  }

  private expectSuccess({ status, complaint, fault }: Ending, args: string[]): void {
    this.signal?.throwIfAborted();
    if (fault === 'ENOENT') throw new GitMissing('git is not on the PATH. Install it.');
    if (fault) throw new Error(`git could not be started: ${fault}`);
    if (status !== 0) throw new GitFailed(status, args, complaint);
  }
}
