import { createHmac, randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring, UserError } from '../../core/errors';
import { hasCredentials } from '../../engines/model/credentials';
import { longhaulHome } from '../../platform/configuration/home';
import { Cipher, ENCRYPTION_KEY } from '../../platform/store/cipher';
import { accessSettings, telemetrySettings } from './environment';

/** The key, endpoint, version, tools and telemetry that a process was started with, in a form that is safe on disk. */
export interface Profile {
  hasKey: boolean;
  /** Of its encryption keys. The first is the one that encrypts. */
  keyIds?: string[];
  salt: string;
  digest: string;
}

/** What one caller of `up` wants of the worker. */
export class Wish {
  private constructor(
    private readonly hasKey: boolean,
    private readonly keyIds: string[],
    private readonly settings: string,
  ) {}

  static async of(env: Environment, entry: string): Promise<Wish> {
    const program = await fs.realpath(entry);
    const build = await fs.readFile(path.join(program, '../../build-id'), 'utf8').catch(ignoring('ENOENT'));
    const home = longhaulHome(env);
    // The settings' schemas are slow to load, and a command that is given TEMPORAL_ADDRESS never comes here.
    const { toolModulesIn } = await import('../../agent/settings/settings.js');
    const modules = (await toolModulesIn(home)).map(async (name) => [
      name,
      await fs.readFile(path.resolve(home, name), 'utf8').catch(() => ''),
    ]);
    const settings = [accessSettings(env), program, build, await Promise.all(modules)];
    return new Wish(
      hasCredentials(env),
      Cipher.from(env)?.keyIds ?? [],
      JSON.stringify([...settings, telemetrySettings(env)]),
    );
  }

  profile(salt: string = randomUUID()): Profile {
    return {
      hasKey: this.hasKey,
      keyIds: this.keyIds,
      salt,
      digest: createHmac('sha256', salt).update(this.settings).digest('hex'),
    };
  }

  accepts(profile: Profile): boolean {
    return this.defersTo(profile) || this.profile(profile.salt).digest === profile.digest;
  }

  /** Sessions would stall if their worker lost the key to their history, or were sent what it cannot read. */
  assertCanShareWith(profile: Profile): void {
    const { keyIds: theirs = [] } = profile;
    const [[mine], [its]] = [this.keyIds, theirs];
    if (its && !this.keyIds.includes(its)) {
      throw new UserError(
        `The background worker encrypts with key ${its}, which ${ENCRYPTION_KEY} does not hold here. Add it, or run \`longhaul down\` first.`,
      );
    }
    if (mine && !theirs.includes(mine) && this.defersTo(profile)) {
      throw new UserError(
        `The background worker lacks key ${mine} of ${ENCRYPTION_KEY}. Run \`longhaul up\` with both that and the API key.`,
      );
    }
  }

  /** A key lives only in a process's environment, so replacing that without one would end the sessions under way. */
  defersTo(profile: Profile): boolean {
    return profile.hasKey && !this.hasKey;
  }
}
