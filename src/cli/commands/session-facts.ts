// What a session goes by, or would if it started here. The command line asks before it sends what would cost money.
import { latestConversation } from '../../agent/context/conversations';
import { unknownCommandIn } from '../../agent/extensions/slash-commands';
import { loadSettings } from '../../agent/settings/settings';
import { SessionStore } from '../../agent/state/session-store';
import { UserError } from '../../core/errors';
import type { Mode } from '../../core/session-api';
import type { SessionInput } from '../../core/session-input';
import { type Catalog, scan } from '../../engines/extensions/catalog';
import { policyOf } from '../../engines/permissions/policy';
import { statsOf } from '../../platform/files/paths';
import { storageIn } from '../../platform/store/storage';
import { loadWorkspace } from './workspace';

export interface SessionFacts {
  readonly model: string;
  readonly permissionMode: Mode;
  /** With which a new session would be like this one. Trust is left out, since it was for the files as they were. */
  readonly input: SessionInput;
  /** With only the skills that the user may run. */
  catalog(): Promise<Catalog>;
}

/** `given` counts only as long as the session has not opened. */
export async function factsOf(id: string | undefined, given: SessionInput = {}): Promise<SessionFacts> {
  const store = id === undefined ? undefined : new SessionStore(storageIn(process.env), id);
  const conversation = store && (await latestConversation(store));
  if (!conversation) {
    const { home, places, layers } = await loadWorkspace(given);
    const { policy } = await policyOf(layers, {
      root: places.root,
      userHome: places.userHome,
      home,
      outputFolders: [],
    });
    const model = given.model ?? (await loadSettings(home)).model;
    return { model, permissionMode: policy.mode, input: given, catalog: async () => forUser(await scan(places)) };
  }
  const { setup, toolState } = conversation;
  const { trust: _, ...options } = setup.options;
  return {
    model: setup.model.id,
    permissionMode: toolState.mode,
    input: { ...options, permissionMode: toolState.mode, maxBudgetUsd: setup.maxBudgetUsd, cwd: setup.root },
    // The session scans again for each message. Its files may be on another host, and then only its last scan tells.
    catalog: async () => forUser(await (statsOf(setup.root) ? scan(setup.places) : store.catalog(toolState.catalog))),
  };
}

export async function assertKnownCommand(text: string, id: string | undefined, given?: SessionInput): Promise<void> {
  const unknown = unknownCommandIn(text, await (await factsOf(id, given)).catalog());
  if (unknown) throw new UserError(`${unknown} Nothing was sent.`);
}

function forUser(catalog: Catalog): Catalog {
  return { ...catalog, skills: catalog.skills.filter(({ isForUser }) => isForUser) };
}
