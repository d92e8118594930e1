import { isDeepStrictEqual } from 'node:util';
import { findAgents } from './agents';
import type { AgentFile, ConfigLocations, Skill } from './definitions';
import { findSkills } from './skills';

/** The skills and agent files as they were at the start of a user turn. */
export interface Catalog {
  readonly skills: readonly Skill[];
  readonly agents: readonly AgentFile[];
  readonly notices: readonly string[];
}

export async function scan(places: ConfigLocations): Promise<Catalog> {
  const [skills, agents] = await Promise.all([findSkills(places), findAgents(places)]);
  return { skills: skills.found, agents: agents.found, notices: [...skills.notices, ...agents.notices] };
}

/** A session may have written these files itself, so they grant and run only what they did at its start. */
export function withRightsOf(start: Catalog, now: Catalog): Catalog {
  const notices = [...now.notices];
  function limited<T extends Skill | AgentFile>(one: T, rights: Partial<T>): T {
    const kept = { ...one, ...rights };
    if (!isDeepStrictEqual(kept, one)) {
      notices.push(
        `What is new in the allowed-tools, hooks or mcpServers of ${one.file} waits for the next start or resume.`,
      );
    }
    return kept;
  }
  const skills = now.skills.map((skill) => {
    const { allowedTools = [] } = start.skills.find(({ file }) => file === skill.file) ?? {};
    return limited(skill, { allowedTools: skill.allowedTools.filter((rule) => allowedTools.includes(rule)) });
  });
  const agents = now.agents.map((agent) => {
    const { hooks, mcpServers } = start.agents.find(({ file }) => file === agent.file) ?? {};
    return limited(agent, { hooks, mcpServers });
  });
  return { skills, agents, notices };
}
