import { setUp } from '../../agent/activities/setup';
import { unknownCommandIn } from '../../agent/extensions/slash-commands';
import type { Host } from '../../agent/session/host';
import { type ChildSpec, inheritedConfigOf } from '../../agent/state/child-specs';
import type { SessionStore } from '../../agent/state/session-store';
import { UserError } from '../../core/errors';
import type { Job } from '../../core/job';
import { noPriceFor } from '../../engines/model/profiles';

/** No item fails because the API is down or the quota is used up. The batch's deadline bounds the wait. */
const OUTAGE_MINUTES = 30 * 24 * 60;

/** A batch is set up as a session would be, so that what would fail every item fails the batch instead. */
export async function briefFor(
  host: Host,
  store: SessionStore,
  runId: string,
  input: Job & { cwd: string; environmentId?: string },
  signal: AbortSignal,
): Promise<ChildSpec> {
  const setup = await setUp(host, store, runId, { ...input, verify: undefined, protect: undefined }, undefined, signal);
  const { root, options, policy, settings, tools, agent, catalog } = setup;
  for (const id of input.stages?.flatMap(({ model }) => model ?? []) ?? []) {
    const { prices } = await host.model.profile(id, settings.models);
    if (!prices) store.notifyOnce(noPriceFor(id));
  }
  const found = await store.catalog(catalog);
  for (const { prompt = '' } of input.stages ?? [input]) {
    const unknown = unknownCommandIn(prompt, found);
    if (unknown) throw new UserError(`prompt: ${unknown} If it is a path, put a word before it.`);
  }
  const names = tools.map(({ name }) => name).filter((name) => name !== 'Batch');
  const heritage = inheritedConfigOf(setup, { mode: policy.mode, catalog, skills: [] });
  return forItems(store, { heritage, root, options, agent, tools: names });
}

/** The batch's outputs are readable because a gathering stage may be left its input there. */
export function forItems(store: SessionStore, { heritage, ...brief }: ChildSpec): ChildSpec {
  const settings = { ...heritage.settings, checkpoints: false, outageMinutes: OUTAGE_MINUTES };
  const outputFolders = [...new Set([...heritage.policy.outputFolders, store.outputs.folder])];
  return { ...brief, heritage: { ...heritage, settings, policy: { ...heritage.policy, outputFolders } } };
}
