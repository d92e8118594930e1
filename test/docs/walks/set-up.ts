// The pages on instructions, skills, plugins, MCP, hooks, permissions and the sandbox.
import type { Walks } from '../walk';

export const SET_UP_WALKS: Walks = {
  'docs/mcp.md': { elsewhere: { 'longhaul mcp login': 'test/engines/mcp/remote.slow.test.ts' } },
  'docs/examples/assistant/README.md': {
    elsewhere: { '--agent host': 'test/engines/extensions/start-up.slow.test.ts' },
  },
};
