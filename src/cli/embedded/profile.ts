import { createHmac, randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { type Environment, longhaulHome } from '../../settings/home';
import { toolModulesIn } from '../../settings/settings';
import { telemetrySettings } from './environment';

/** The key, endpoint, version, tools and telemetry that a process was started with, in a form that is safe on disk. */
export interface Profile {
  hasKey: boolean;
  salt: string;
  digest: string;
}

/** What one caller of `up` wants of the worker. */
export class Wish {
  private constructor(
    private readonly hasKey: boolean,
    private readonly settings: string,
  ) {}

  static async of(env: Environment, entry: string): Promise<Wish> {
    const program = await fs.realpath(entry);
    const build = await fs.readFile(path.join(program, '../../build-id'), 'utf8').catch(ignoring('ENOENT'));
    const keys = [env.ANTHROPIC_API_KEY ?? '', env.ANTHROPIC_AUTH_TOKEN ?? ''];
    const home = longhaulHome(env);
    const modules = (await toolModulesIn(home)).map(async (name) => [
      name,
      await fs.readFile(path.resolve(home, name), 'utf8').catch(() => ''),
    ]);
    const settings = [...keys, env.ANTHROPIC_BASE_URL ?? '', program, build, await Promise.all(modules)];
    return new Wish(keys.some(Boolean), JSON.stringify([...settings, telemetrySettings(env)]));
  }

  profile(salt: string = randomUUID()): Profile {
    return { hasKey: this.hasKey, salt, digest: createHmac('sha256', salt).update(this.settings).digest('hex') };
  }

  accepts(profile: Profile): boolean {
    return this.defersTo(profile) || this.profile(profile.salt).digest === profile.digest;
  }

  /** A key lives only in a process's environment, so replacing that without one would end the sessions under way. */
  defersTo(profile: Profile): boolean {
    return profile.hasKey && !this.hasKey;
  }
}
