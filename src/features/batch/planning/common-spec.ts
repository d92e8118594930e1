import { setUp } from '../../../agent/activities/setup';
import { unknownCommandIn } from '../../../agent/extensions/slash-commands';
import type { WorkerHost } from '../../../agent/session/host';
import { type ChildSpec, inheritedConfigOf } from '../../../agent/state/child-specs';
import type { SessionStore } from '../../../agent/state/session-store';
import { UserError } from '../../../core/errors';
import type { JobInput } from '../../../core/job';
import { noKeyFor } from '../../../engines/model/model-router';
import { noPriceFor } from '../../../engines/model/profiles';

/** No item fails because the API is down or the quota is used up. The batch's deadline bounds the wait. */
const OUTAGE_MINUTES = 30 * 24 * 60;

/** What all the items' sessions share. It is set up as a session is, so what would fail every item fails the batch. */
export async function commonSpecFor(
  host: WorkerHost,
  store: SessionStore,
  runId: string,
  input: JobInput & { cwd: string },
  signal: AbortSignal,
): Promise<ChildSpec> {
  const first = { model: input.model ?? input.models?.[0], verify: undefined, protect: undefined };
  const setup = await setUp(host, store, runId, { ...input, ...first }, undefined, signal);
  const { root, options, policy, settings, tools, agent, catalog } = setup;
  for (const id of [...(input.stages?.flatMap(({ model }) => model ?? []) ?? []), ...(input.models ?? [])]) {
    const { prices } = await host.model.profile(id, settings.models);
    if (!prices) store.notifyOnce(noPriceFor(id));
    if (!host.model.reaches(id)) store.notifyOnce(noKeyFor(id));
  }
  const found = await store.catalog(catalog);
  for (const { prompt = '' } of input.stages ?? [input]) {
    const unknown = unknownCommandIn(prompt, found);
    if (unknown) throw new UserError(`prompt: ${unknown} If it is a path, put a word before it.`);
  }
  const names = tools.map(({ name }) => name).filter((name) => name !== 'Batch');
  const inherited = inheritedConfigOf(setup, { mode: policy.mode, catalog, skills: [] });
  return forItems({ heritage: inherited, root, options, agent, tools: names }, store.outputs.folder);
}

/** The batch's outputs are readable because a gathering stage may be left its input there. */
export function forItems({ heritage: inherited, ...spec }: ChildSpec, batchOutputs: string): ChildSpec {
  const settings = { ...inherited.settings, checkpoints: false, outageMinutes: OUTAGE_MINUTES };
  const outputFolders = [...new Set([...inherited.policy.outputFolders, batchOutputs])];
  return { ...spec, heritage: { ...inherited, settings, policy: { ...inherited.policy, outputFolders } } };
}
