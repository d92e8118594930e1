import { isDeepStrictEqual } from 'node:util';
import { findAgents } from './agents';
import { type AgentFile, type ConfigLocations, type Definition, named, type Skill } from './definitions';
import { findSkills } from './skills';

/** The skills and agent files as they were at the start of a user turn. */
export interface Catalog {
  readonly skills: readonly Skill[];
  readonly agents: readonly AgentFile[];
  readonly notices: readonly string[];
}

export async function scan(places: ConfigLocations): Promise<Catalog> {
  const [skills, agents] = await Promise.all([findSkills(places), findAgents(places)]);
  return {
    skills: skills.found.map((one) =>
      one.runsIn ? { ...one, runsIn: asMeantBy(one, one.runsIn, agents.found) } : one,
    ),
    agents: agents.found.map((one) => ({
      ...one,
      skills: one.skills.map((name) => asMeantBy(one, name, skills.found)),
      tools: one.tools?.map((entry) =>
        entry.replace(/(?<=^Agent\(.*)[^\s,()]+/g, (name) => asMeantBy(one, name, agents.found)),
      ),
    })),
    notices: [...(places.pluginNotices ?? []), ...skills.notices, ...agents.notices],
  };
}

/** A plugin's files name each other without the plugin's name. */
function asMeantBy({ plugin }: Definition, name: string, all: readonly Definition[]): string {
  return (all.find((one) => plugin && one.name === `${plugin.name}:${name}`) ?? named(all, name))?.name ?? name;
}

/** What a session keeps of a catalog: no agent that may only lead one. */
export function forSession(catalog: Catalog): Catalog {
  return { ...catalog, agents: catalog.agents.filter(({ type }) => type !== 'main') };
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
    const { allowedTools = [], hooks } = start.skills.find(({ file }) => file === skill.file) ?? {};
    return limited(skill, { hooks, allowedTools: skill.allowedTools.filter((rule) => allowedTools.includes(rule)) });
  });
  const agents = forSession(now).agents.map((agent) => {
    const { hooks, mcpServers } = start.agents.find(({ file }) => file === agent.file) ?? {};
    return limited(agent, { hooks, mcpServers });
  });
  return { skills, agents, notices };
}
