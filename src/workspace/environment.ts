import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { cloudCredentials, cloudKeys, credentialFiles, LONGHAULS_OWN, ownKeys } from '../settings/credentials';
import type { Environment } from '../settings/home';
import { Cipher } from '../store/cipher';
import { FileRecords } from '../store/records';

/** These change what a command line means, and so would void the proof that it only reads. */
const SHELL_OVERRIDES = /^(BASH_ENV|CDPATH|SHELLOPTS|BASHOPTS|GLOBIGNORE|BASH_FUNC_.*)$/;

/** Nobody is there to answer a prompt, page a listing or close an editor. */
const UNATTENDED = {
  GIT_TERMINAL_PROMPT: '0',
  GIT_EDITOR: 'true',
  GIT_PAGER: 'cat',
  PAGER: 'cat',
  // Otherwise `git status` writes the index, and is not read-only.
  GIT_OPTIONAL_LOCKS: '0',
};

/** Passes the environment of `longhaul run` to its session's commands through a private file, outside history. */
export class Environments {
  constructor(
    private readonly home: string,
    private readonly own: Environment,
  ) {}

  /** Leaves this process's environment for a session, and returns the id under which the session finds it. */
  async handOver(): Promise<string> {
    const id = randomUUID();
    await this.records.create(id, this.withoutSecrets(this.own));
    return id;
  }

  /** The environment that was handed over, or else this process's own. It has the user's secrets, but not Longhaul's. */
  async ofCaller(id: string | undefined, added: Environment = {}): Promise<Environment> {
    const handed = id === undefined ? undefined : await this.records.read<Environment>(id);
    return this.withoutSecrets({ ...(handed ?? this.withoutClouds()), ...added });
  }

  async forCommands(id: string | undefined, added: Environment = {}): Promise<Environment> {
    const variables = Object.entries(await this.ofCaller(id, added));
    return { ...Object.fromEntries(variables.filter(([name]) => !SHELL_OVERRIDES.test(name))), ...UNATTENDED };
  }

  /** Those that the worker's credentials are read from, which a sandbox must hide. */
  get credentialFiles(): string[] {
    return credentialFiles(this.own);
  }

  async has(id: string): Promise<boolean> {
    return (await this.records.read(id)) !== undefined;
  }

  async discard(id: string | undefined): Promise<void> {
    if (id !== undefined) await this.records.remove(id);
  }

  /** Made when it is needed, so that `doctor` can make its other checks in spite of a malformed key. */
  private get records(): FileRecords {
    return new FileRecords(path.join(this.home, 'environments'), Cipher.from(this.own));
  }

  /** Commands get a cloud's credentials from the user who hands them over, and never from the worker that uses them. */
  private withoutClouds(): Environment {
    const [named, keys] = [cloudCredentials(this.own), new Set<string | undefined>(cloudKeys(this.own))];
    return Object.fromEntries(Object.entries(this.own).filter(([name, value]) => !(name in named) && !keys.has(value)));
  }

  /** Drops the worker's variables, and any copy of a credential under another name. */
  private withoutSecrets(env: Environment): Environment {
    const secrets = new Set<string | undefined>(ownKeys(this.own));
    return Object.fromEntries(
      Object.entries(env).filter(([name, value]) => !LONGHAULS_OWN.test(name) && !secrets.has(value)),
    );
  }
}
