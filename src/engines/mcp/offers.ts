import type { ListedTool } from './messages';
import { byFullName } from './names';

/** A tool of a server, or one that stands for its resources. */
export interface Offer extends ListedTool {
  readonly kind: 'tool' | 'list_resources' | 'read_resource';
}

const RESOURCE_TOOLS: readonly Offer[] = [
  {
    kind: 'list_resources',
    name: 'list_resources',
    description: "Lists this server's resources, and its templates for the URIs of others.",
    inputSchema: { type: 'object', properties: {} },
  },
  {
    kind: 'read_resource',
    name: 'read_resource',
    description: "Reads one of this server's resources.",
    inputSchema: { type: 'object', properties: { uri: { type: 'string' } }, required: ['uri'] },
  },
];

/** By full name. A tool of the server's own replaces a resource tool of the same name. */
export function offersOf(server: string, tools: readonly ListedTool[], hasResources: boolean): Map<string, Offer> {
  // Longhaul does not speak the protocol's tasks, so such a tool could only fail.
  const callable = tools.filter(({ execution }) => execution?.taskSupport !== 'required');
  const own = callable.map((tool): Offer => ({ ...tool, kind: 'tool' }));
  return byFullName(server, [...(hasResources ? RESOURCE_TOOLS : []), ...own]);
}
