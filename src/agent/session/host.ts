import type { McpPool } from '../../engines/mcp/pool';
import { McpServers } from '../../engines/mcp/servers';
import type { ModelApi } from '../../engines/model/anthropic';
import { hiddenTools } from '../../engines/permissions/policy';
import type { SupervisorLink } from '../../platform/commands/commands';
import type { Environments } from '../../platform/commands/environment';
import type { Storage } from '../../platform/store/storage';
import type { Setup } from '../state/entries';
import { isWithheld, type Outfit, serversOf } from '../tools/offer';
import type { ToolModules } from '../tools/tool-modules';
import type { ToolRegistry } from '../tools/tool-registry';

/** What all the sessions on a worker share. */
export interface Host extends Storage {
  /** The task queue that only this host's workers poll. */
  readonly queue: string;
  readonly model: ModelApi;
  readonly toolRegistry: ToolRegistry;
  readonly toolModules: ToolModules;
  readonly mcp: McpPool;
  readonly supervisor: SupervisorLink;
  readonly environments: Environments;
}

export function mcpServersOf(
  { mcp, environments }: Pick<Host, 'mcp' | 'environments'>,
  setup: Outfit & Pick<Setup, 'root' | 'environmentId'>,
  notify: (text: string) => void,
): McpServers {
  return new McpServers(mcp, {
    servers: serversOf(setup),
    cwd: setup.root,
    settings: setup.settings.mcp,
    // Without what hooks and items add, so that the sessions of one run share their connections.
    environment: () => environments.forUsersPrograms(setup.environmentId),
    isOffered: (name) => !isWithheld(setup, name) && hiddenTools(setup.policy, [name]).length === 0,
    notify,
  });
}
