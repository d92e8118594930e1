import { randomBytes, randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Environment } from '../../core/environment';
import {
  credentialFiles,
  withoutClouds,
  withoutForgeTokens,
  withoutOwnKeys,
  workerSecrets,
} from '../secrets/credentials';
import { type Secrets, secretsIn } from '../secrets/redaction';
import { secretsUnder } from '../secrets/secret-files';
import { isPassed, type SecretVariables, secretVariablesIn, without } from '../secrets/variables';
import { Cipher } from '../store/cipher';
import { syncFolder } from '../store/files';
import { FileRecords } from '../store/records';

const MAX_CACHED_ENVIRONMENTS = 256;
const KEY_BYTES = 32;
/** A gateway may take any word for a key, and a header may be a label. */
const MIN_OWN_KEY_CHARS = 16;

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

/** Where the secrets of a session or a batch come from. */
interface SecretSources {
  readonly environmentId?: string;
  readonly variables?: Environment;
  /** The variables that skills declare, which are masked whatever they hold. */
  readonly declared?: readonly string[];
  /** Folders that may hold `.env` files and the like. */
  readonly roots: readonly string[];
}

/** Passes the environment of `longhaul run` to its session's commands through a private file, outside history. */
export class Environments {
  private readonly classified = new LRUCache<string, SecretVariables>({ max: MAX_CACHED_ENVIRONMENTS });
  private ownSecrets: Secrets | undefined;
  private key: string | undefined;

  constructor(
    private readonly home: string,
    /** With Longhaul's own keys. */
    readonly own: Environment,
  ) {}

  /** Leaves an environment for a session, and returns the id under which the session finds it. A given `id` may hold one already. */
  async handOver(env = this.own, id?: string): Promise<string> {
    const { records } = this;
    const fresh = randomUUID();
    await records.create(fresh, withoutOwnKeys(env, this.own));
    if (id === undefined) return fresh;
    await fs.rename(path.join(records.folder, `${fresh}.json`), path.join(records.folder, `${id}.json`));
    await syncFolder(records.folder);
    this.classified.delete(id);
    return id;
  }

  /** For work that is delivered. Its agents read what others write on a pull request, so nothing of it may hold the token. */
  async withdrawForgeTokens(id: string | undefined): Promise<void> {
    const handed = await this.handed(id);
    if (handed) await this.handOver(withoutForgeTokens(handed, this.own), id);
  }

  /** The environment that was handed over, or else this process's own. It has the user's secrets, but not Longhaul's. */
  async ofCaller(id: string | undefined, added: Environment = {}): Promise<Environment> {
    return withoutOwnKeys({ ...((await this.handed(id)) ?? withoutClouds(this.own)), ...added }, this.own);
  }

  /** For what the user has set up, and no agent chooses: hooks, MCP servers, and git's remotes, filters and signing. */
  async forUsersPrograms(id: string | undefined, added: Environment = {}): Promise<Environment> {
    return unattended(await this.ofCaller(id, added));
  }

  /** The same, less the caller's secrets that `passEnv` does not name. */
  async forCommands(
    id: string | undefined,
    added: Environment = {},
    passEnv?: readonly string[],
  ): Promise<Environment> {
    const handed = await this.handed(id);
    const env = withoutOwnKeys({ ...(handed ?? withoutClouds(this.own)), ...added }, this.own);
    return without(unattended(env), await this.withheld(handed && id, added, passEnv));
  }

  async withheld(id: string | undefined, added: Environment = {}, passEnv: readonly string[] = []): Promise<string[]> {
    const { names } = await this.secretVariables(id);
    return names.filter((name) => !Object.hasOwn(added, name) && !isPassed(name, passEnv));
  }

  /** What is masked, as of now. `files` are about to be read, and may be secret files that lie elsewhere. */
  async secrets(sources: SecretSources, files: readonly string[] = []): Promise<Secrets> {
    const { environmentId: id, variables, declared = [], roots } = sources;
    this.ownSecrets ??= [
      ...workerSecrets(this.own).filter(({ form }) => form.length >= MIN_OWN_KEY_CHARS),
      ...secretVariablesIn(this.own).secrets,
    ];
    const all = [
      ...(declared.length > 0 ? secretsIn(await this.ofCaller(id, variables), declared) : []),
      ...(await this.secretVariables(id)).secrets,
      ...this.ownSecrets,
      ...[...new Set(roots)].flatMap((root, at) => secretsUnder(root, at === 0 ? files : [])),
    ];
    const seen = new Set<string>();
    return all.filter(({ form, lead = '' }) => !seen.has(lead + form) && seen.add(lead + form));
  }

  /** Those that the worker's credentials are read from, which a sandbox must hide. */
  get credentialFiles(): string[] {
    return credentialFiles(this.own);
  }

  /** For the variables that commands export. It stays on this host, apart from the sessions whose records it opens. */
  async sealingKey(): Promise<string> {
    if (this.key) return this.key;
    const cipher = Cipher.from(this.own);
    // By this name, it is never one that needs an encryption key which has been retired.
    const name = `variables-${cipher?.keyId ?? 'plain'}`;
    const keys = new FileRecords(path.join(this.home, 'keys'), cipher);
    return (this.key = (await keys.create(name, randomBytes(KEY_BYTES).toString('hex'))).value);
  }

  async has(id: string): Promise<boolean> {
    return (await this.handed(id)) !== undefined;
  }

  async discard(id: string | undefined): Promise<void> {
    if (id !== undefined) await this.records.remove(id);
  }

  private async handed(id: string | undefined): Promise<Environment | undefined> {
    return id === undefined ? undefined : this.records.read<Environment>(id);
  }

  /** They outlast the file, for what is said of a session after it has closed. */
  private async secretVariables(id: string | undefined): Promise<SecretVariables> {
    const known = this.classified.get(id ?? '');
    if (known) return known;
    const found = secretVariablesIn(await this.ofCaller(id));
    this.classified.set(id ?? '', found);
    return found;
  }

  /** Made when it is needed, so that `doctor` can make its other checks in spite of a malformed key. */
  private get records(): FileRecords {
    return new FileRecords(path.join(this.home, 'environments'), Cipher.from(this.own));
  }
}

function unattended(env: Environment): Environment {
  return { ...Object.fromEntries(Object.entries(env).filter(([name]) => !SHELL_OVERRIDES.test(name))), ...UNATTENDED };
}
