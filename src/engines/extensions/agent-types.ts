export interface AgentType {
  /** For the model that chooses. */
  readonly purpose: string;
  /** Added to the child's system prompt. */
  readonly role: string;
  readonly isReadOnly?: true;
  /** Without one, it has its parent's model. */
  readonly tier?: 'cheap' | 'strong';
  readonly isIsolated?: boolean;
}

export const REPORTING =
  'Another agent gave you this task, and sees only your final answer. Make that complete, with exact paths and names.';

export const AGENT_TYPES: ReadonlyMap<string, AgentType> = new Map(
  Object.entries<AgentType>({
    'general-purpose': { purpose: 'has your tools', role: REPORTING },
    Explore: {
      purpose: 'searches and reads, cheaply',
      role: `You find things out, and change nothing. Search widely, then read only what matters. ${REPORTING}`,
      isReadOnly: true,
      tier: 'cheap',
    },
    Plan: {
      purpose: 'reads and designs a change',
      role: `You design a change, and do not make it. Read the code that it touches, and give the steps, the risks and how to check it. ${REPORTING}`,
      isReadOnly: true,
      tier: 'strong',
    },
    implementer: {
      purpose: 'works in a git worktree of the last commit, and returns a branch',
      role: `You work in a git worktree of your own. Whatever you leave in it is committed for you. ${REPORTING}`,
      isIsolated: true,
    },
    fork: { purpose: 'starts with all of your context, at little cost', role: REPORTING },
  }),
);

export const READING_TOOLS = [
  'Bash',
  'Glob',
  'Grep',
  'MemoryRead',
  'Progress',
  'Read',
  'Skill',
  'TodoWrite',
  'WebFetch',
  'WebSearch',
];
