import { z } from 'zod';
import { UserError } from '../../core/errors';
import { isLooser, type Mode, MODES } from '../../core/modes';
import { isInside } from '../../platform/files/real-paths';

/** What a worker's operator lets any session ask for. Strict, because a misspelt cap would be no cap. */
export const capsSchema = z.strictObject({
  workspaceRoots: z.array(z.string().startsWith('/', 'must be an absolute path')).optional(),
  maxPermissionMode: z.enum(MODES).optional(),
  requireSandbox: z.boolean().optional(),
});
export type Caps = z.infer<typeof capsSchema>;

export interface Wanted {
  readonly root: string;
  readonly extraRoots: readonly string[];
  readonly mode: Mode;
  readonly isSandboxed: boolean;
  /** The input itself asks that the workspace be trusted. */
  readonly trust?: boolean;
  /** The input itself names MCP servers. */
  readonly mcpConfig?: readonly string[];
}

export async function enforceCaps(caps: Caps, wanted: Wanted): Promise<void> {
  const { root, extraRoots, mode, isSandboxed, trust, mcpConfig } = wanted;
  const { workspaceRoots, maxPermissionMode, requireSandbox } = caps;
  for (const folder of [root, ...extraRoots]) {
    if (workspaceRoots && !(await isInside(workspaceRoots, root, folder))) {
      refuse('workspaceRoots', `${folder} is not in ${workspaceRoots.join(' or ') || 'any permitted folder'}`);
    }
  }
  if (maxPermissionMode && isLooser(mode, maxPermissionMode)) {
    refuse('maxPermissionMode', `the mode ${mode} permits more than ${maxPermissionMode}`);
  }
  if (requireSandbox && !isSandboxed)
    refuse('requireSandbox', 'it would run without the sandbox, so leave out --no-sandbox');
  if (requireSandbox && trust)
    refuse('requireSandbox', '--trust would run hooks outside the sandbox; use `longhaul trust`');
  if (requireSandbox && mcpConfig?.length)
    refuse('requireSandbox', '--mcp-config would run servers outside the sandbox; use a trusted .mcp.json');
}

function refuse(cap: keyof Caps, why: string): never {
  throw new UserError(`This worker's cap ${cap} refuses the session: ${why}. Only its operator can change the cap.`);
}
