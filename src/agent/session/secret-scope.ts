import type { SealedVariables } from '../../core/effects';
import type { Environment } from '../../core/environment';
import type { Environments } from '../../platform/commands/environment';
import { unsealVariables, valuesOf } from '../../platform/commands/shell-variables';
import type { Caller } from '../../platform/sandbox/provision';
import type { Secrets } from '../../platform/secrets/redaction';
import { isPassed, secretVariablesIn } from '../../platform/secrets/variables';
import type { ContextView } from '../context/conversation';
import type { SessionSetup } from '../state/entries';

/** A session, or a batch for its own commands. */
export type SecretsHolder = Pick<SessionSetup, 'root' | 'environmentId' | 'variables' | 'passEnv' | 'catalog'> &
  Partial<Pick<SessionSetup, 'lineage'>>;

/** Secrets are asked for many times in a call, and each time would decrypt the variables again. */
const unsealed = new WeakMap<SealedVariables, Secrets>();

/** The secrets of one session or batch: which its commands go without, and which are masked. */
export class SecretScope {
  constructor(
    private readonly environments: Environments,
    private readonly holder: SecretsHolder,
    private readonly exported?: SealedVariables,
  ) {}

  /** For a session, whose skills may have declared more secrets since it started, and whose commands may have exported some. */
  static of(environments: Environments, { setup, toolState }: ContextView): SecretScope {
    return new SecretScope(
      environments,
      { ...setup, catalog: toolState.catalog ?? setup.catalog },
      toolState.variables,
    );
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
  async known(files: readonly string[] = [], folder?: string): Promise<Secrets> {
    const { root, lineage, environmentId, variables, catalog } = this.holder;
    const roots = [root, lineage?.projectRoot ?? root, folder ?? root];
    const sources = { environmentId, variables, declared: catalog?.secretNames, roots };
    return [...(await this.environments.secrets(sources, files)), ...(await this.exportedSecrets())];
  }

  /** A file may hold one of them, so they are masked also where the variables are not passed on. */
  private async exportedSecrets(): Promise<Secrets> {
    const { exported: stored } = this;
    if (!stored) return [];
    const known = unsealed.get(stored);
    if (known) return known;
    const exported = unsealVariables(stored.sealed, await this.environments.sealingKey());
    const secrets = exported ? secretVariablesIn(valuesOf({ exported })).secrets : [];
    unsealed.set(stored, secrets);
    return secrets;
  }

  /** Work that release 0.1.0 began keeps the variables that it began with. */
  private get passEnv(): readonly string[] {
    return this.holder.passEnv ?? ['*'];
  }
}
