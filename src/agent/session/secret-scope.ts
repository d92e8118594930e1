import type { Environment } from '../../core/environment';
import type { Environments } from '../../platform/commands/environment';
import type { Caller } from '../../platform/sandbox/provision';
import type { Secrets } from '../../platform/secrets/redaction';
import { isPassed } from '../../platform/secrets/variables';
import type { View } from '../context/conversation';
import type { Setup } from '../state/entries';

/** A session, or a batch for its own commands. */
export type SecretsHolder = Pick<Setup, 'root' | 'environmentId' | 'variables' | 'passEnv' | 'catalog'> &
  Partial<Pick<Setup, 'lineage'>>;

/** The secrets of one session or batch: which its commands go without, and which are masked. */
export class SecretScope {
  constructor(
    private readonly environments: Environments,
    private readonly holder: SecretsHolder,
  ) {}

  /** For a session, whose skills may have declared more secrets since it started. */
  static of(environments: Environments, { setup, toolState }: View): SecretScope {
    return new SecretScope(environments, { ...setup, catalog: toolState.catalog ?? setup.catalog });
  }

  environment(): Promise<Environment> {
    return this.environments.forCommands(this.holder.environmentId, this.holder.variables, this.passEnv);
  }

  withheld(): Promise<string[]> {
    return this.environments.withheld(this.holder.environmentId, this.holder.variables, this.passEnv);
  }

  async caller(): Promise<Caller> {
    const env = await this.environments.ofCaller(this.holder.environmentId);
    return { env, passes: (name) => isPassed(name, this.passEnv) };
  }

  /** Those of `files` that are secret files count too, and so do the secret files under `folder`. */
  known(files: readonly string[] = [], folder?: string): Promise<Secrets> {
    const { root, lineage, environmentId, variables, catalog } = this.holder;
    const roots = [root, lineage?.projectRoot ?? root, folder ?? root];
    return this.environments.secrets({ environmentId, variables, declared: catalog?.secretNames, roots }, files);
  }

  /** Work that release 0.1.0 began keeps the variables that it began with. */
  private get passEnv(): readonly string[] {
    return this.holder.passEnv ?? ['*'];
  }
}
