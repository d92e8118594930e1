import fs from 'node:fs/promises';
import { ignoring, UserError } from '../../core/errors';
import { optionsSchema, type SessionInput } from '../../core/session-input';
import { compileSchema } from '../../engines/checks/answer-schema';
import { forSession, scan } from '../../engines/extensions/catalog';
import { findServers } from '../../engines/mcp/config';
import { Memory } from '../../engines/memory/memory';
import { cheapModelFor, noKeyFor } from '../../engines/model/model-router';
import { effortNotice, type ModelProfile, noPriceFor } from '../../engines/model/profiles';
import { hiddenTools } from '../../engines/permissions/policy';
import { thaw } from '../../platform/configuration/layer';
import { LONGHAULS_OWN } from '../../platform/secrets/credentials';
import { redacted } from '../../platform/secrets/redaction';
import { assertCanUseRequiredTools } from '../checks/required-tools';
import type { ContextView } from '../context/conversation';
import { systemPrompt } from '../context/system-prompt';
import { pluginFoldersOf, preparePlugins } from '../extensions/plugins';
import { layersOfSkills } from '../extensions/skills';
import { type WorkerHost, mcpServersOf } from '../session/host';
import { inheritedRights, rightsOf } from '../session/rights';
import { SecretScope } from '../session/secret-scope';
import { loadLayers, placesOf, trustNotices } from '../settings/layers';
import { loadSettings } from '../settings/settings';
import type { ChildSpec } from '../state/child-specs';
import type { SessionSetup } from '../state/entries';
import type { SessionStore } from '../state/session-store';
import { layerOf, mainAgent, withOwnServers } from '../subagents/subagent-spec';
import { isWithheld } from '../tools/availability';
import { type Audience, audienceUnder, hasDecidingHooks, offerOf } from '../tools/offer';

/**
 * Settles all that a session keeps for its life. `earlier` is the one that it resumes. A batch gives no `audience`, and
 * so gets every tool, to hand on to its items.
 */
export async function setUp(
  host: WorkerHost,
  store: SessionStore,
  runId: string,
  input: SessionInput,
  earlier: ContextView | undefined,
  signal: AbortSignal,
  audience?: Audience,
): Promise<SessionSetup> {
  const { home, environments, toolRegistry, toolModules } = host;
  const { environmentId, cwd = '' } = input;
  const [root, settings, env] = await Promise.all([
    workspaceAt(earlier?.setup.root ?? cwd),
    loadSettings(home),
    environments.ofCaller(environmentId),
  ]);
  toolModules.expect(settings.toolModules);
  const hasLeftPlan = earlier?.setup.policy.mode === 'plan' && { permissionMode: earlier.toolState.mode };
  const hasOtherAgent = input.agent !== undefined &&
    input.agent !== earlier?.setup.options.agent && { model: undefined, effort: undefined };
  const options = optionsSchema
    .strip()
    .parse({ ...earlier?.setup.options, ...hasLeftPlan, ...hasOtherAgent, ...input });
  if (options.jsonSchema) await compileSchema(options.jsonSchema);

  const earlierTrustedByFlag = input.trust ? undefined : earlier?.setup.places.trustedByFlag;
  const sources = { root, env, home, flags: options, earlierTrustedByFlag };
  const places = await placesOf(sources);
  for (const notice of trustNotices(places)) store.notify(notice);
  const [files, found] = await Promise.all([loadLayers(sources, places), scan(places)]);
  const agent = options.agent === undefined ? undefined : mainAgent(found, options.agent);
  const afterFlags = files.findIndex(({ scope }) => scope === 'flags') + 1;
  const withAgent = agent ? files.toSpliced(afterFlags, 0, thaw(layerOf(agent, root))) : files;
  const layers = [...withAgent, ...layersOfSkills(found.skills, root)];
  const folders = { root, outputFolders: outputsOf(store, earlier), isTrusted: places.isTrusted };
  const rights = await rightsOf(
    { host, store },
    { ...folders, pluginFolders: pluginFoldersOf(places), layers, options, settings, environmentId, runId },
    store.notify,
  );
  const lineage = { rootId: store.id, rootRunId: runId, projectRoot: root, depth: 0 };
  const [servers, catalog] = await Promise.all([
    findServers(places, files, options.mcpConfig ?? []),
    store.keepCatalog(forSession(found), earlier?.toolState.catalog),
  ]);
  for (const notice of [...found.notices, ...servers.notices]) store.notifyOnce(notice);
  const mcpServers = withOwnServers(servers.found, agent, store.notify);
  const extensions = { places, catalog, agent, mcpServers, allowlists: agent?.tools ? [agent.tools] : [] };
  const variables = await preparePlugins(places, () => environments.ofCaller(rights.environmentId), store.notify);
  const partial = { ...rights, ...extensions, runId, root, options, settings, lineage, variables };
  mcpServersOf(host, partial, store.notifyOnce).warmUp();
  const names = toolRegistry.definitions.map(({ name }) => name);
  const setup = await completed(host, store, partial, names, audience, signal);
  assertCanUseRequiredTools(setup);

  const models = [setup.model, setup.fallbackModel ?? [], setup.cheapModel].flat();
  for (const { id } of models.filter(({ prices }) => !prices)) store.notifyOnce(noPriceFor(id));
  if (setup.fallbackModel && !host.model.reaches(setup.fallbackModel.id))
    store.notifyOnce(noKeyFor(setup.fallbackModel.id));
  for (const model of [setup.model, setup.fallbackModel ?? []].flat()) {
    const notice = effortNotice(model, setup.options.effort);
    if (notice) store.notifyOnce(notice);
  }
  for (const name of options.passEnv ?? []) {
    if (LONGHAULS_OWN.test(name)) store.notify(`passEnv names ${name}, but no command gets Longhaul's own keys.`);
    else if (!name.includes('*') && env[name] === undefined) store.notify(`passEnv names ${name}, which is not set.`);
  }
  for (const name of options.allowedTools ?? []) {
    if (/^(?!mcp__)\w+$/.test(name) && !names.includes(name))
      store.notify(`allowedTools names ${name}, but there is no such tool.`);
  }
  return setup;
}

/** The same for a child, which reads no settings of its own. */
export async function setUpChild(
  host: WorkerHost,
  store: SessionStore,
  runId: string,
  spec: ChildSpec,
  earlier: ContextView | undefined,
  signal: AbortSignal,
  audience: Audience,
): Promise<SessionSetup> {
  const { heritage, options, agent, tools } = spec;
  const { settings, environmentId, variables, lineage, places, catalog, allowlists, mcpServers } = heritage;
  const extensions = { places, catalog, agent, allowlists, mcpServers };
  const root = await workspaceAt(spec.root);
  const rights = await inheritedRights({ host, store }, heritage, root, outputsOf(store, earlier), options);
  const partial = { ...rights, ...extensions, runId, root, options, settings, environmentId, variables, lineage };
  return completed(host, store, partial, [...tools, 'ToolSearch'], audience, signal);
}

async function completed(
  host: WorkerHost,
  store: SessionStore,
  partial: Omit<SessionSetup, 'system' | 'tools' | 'model' | 'fallbackModel' | 'cheapModel'>,
  offered: readonly string[],
  present: Audience | undefined,
  signal: AbortSignal,
): Promise<SessionSetup> {
  const { settings, policy, lineage, agent } = partial;
  const { model: id = agent?.model ?? settings.model, effort = agent?.effort } = partial.options;
  const options = { ...partial.options, model: id, effort };
  const profile = (name: string): Promise<ModelProfile> => host.model.profile(name, settings.models);
  const [model, fallbackModel, cheapModel, undeferred, secrets, catalog, memoryFiles] = await Promise.all([
    profile(options.model),
    options.fallbackModel === undefined ? undefined : profile(options.fallbackModel),
    profile(cheapModelFor(host.model, options.model, settings.cheapModel)),
    mcpServersOf(host, partial, store.notifyOnce).alwaysLoaded(signal),
    new SecretScope(host.environments, partial).known(),
    store.catalog(partial.catalog),
    new Memory(host.home, lineage.projectRoot).list().catch(() => []),
  ]);
  const isPlanning = policy.mode === 'plan' && lineage.agentType === undefined;
  const hidden = [...hiddenTools(policy, offered), ...(isPlanning ? [] : ['ExitPlanMode'])];
  const isGiven = (name: string): boolean =>
    offered.includes(name) && !hidden.includes(name) && !isWithheld(partial, name);
  const given = host.toolRegistry.definitions.filter(({ name }) => isGiven(name));
  const audience = audienceUnder(policy, present ?? { canAsk: true, isChat: false });
  const facts = { ...partial, model, cheapModel, hasMemory: memoryFiles.length > 0 };
  const offer = present ? offerOf(given, facts, catalog, audience) : { tools: given };
  const tools = [...offer.tools, ...undeferred];
  const system = systemPrompt({ ...partial, ...audience, options, tools, hasDecidingHooks: hasDecidingHooks(partial) });
  return {
    ...partial,
    host: host.queue,
    options,
    model,
    fallbackModel,
    cheapModel,
    ...offer,
    tools,
    system: { ...system, session: redacted(system.session, secrets) },
  };
}

function outputsOf({ outputs }: SessionStore, earlier: ContextView | undefined): string[] {
  return [...new Set([...(earlier?.setup.policy.outputFolders ?? []), outputs.folder])];
}

async function workspaceAt(cwd: string): Promise<string> {
  const stats = await fs
    .stat(cwd)
    .catch(ignoring('ENOENT', 'ENOTDIR', 'EACCES', 'ELOOP', 'ENAMETOOLONG', 'ERR_INVALID_ARG_VALUE'));
  if (!stats?.isDirectory()) throw new UserError(`cwd: ${cwd} is not a folder that this worker can open.`);
  return fs.realpath(cwd);
}
