// What a session is told besides its task. It is always appended, so no change to it costs the cache.

import { z } from 'zod';
import { clip } from '../../core/text';
import type { Catalog } from '../../engines/extensions/catalog';
import type { Instruction } from '../../engines/extensions/definitions';
import {
  coversAny,
  findInstructions,
  type InstructionOptions,
  instructionsBeneath,
} from '../../engines/extensions/instructions';
import { formatListing } from '../../engines/extensions/listing';
import { describeGit, describeWorkspace } from '../../engines/extensions/workspace-facts';
import type { McpServers } from '../../engines/mcp/servers';
import { recall } from '../../engines/memory/recall';
import { isReadDenied } from '../../engines/permissions/path-checks';
import { thaw } from '../../platform/configuration/layer';
import { redacted } from '../../platform/secrets/redaction';
import { lastTextOn, type ContextView } from '../context/conversation';
import { isBatchItem } from '../context/prompt-cache';
import { BYTES_PER_TOKEN, workingWindow } from '../context/size';
import { aboutChecks } from '../context/system-prompt';
import type { Session } from '../session/session';
import type { CallResult, SessionSetup, NewText } from '../state/entries';
import { isAgentListed, isNameDenied } from '../tools/availability';
import type { LoadedSkill } from '../tools/tool-context';

/** Of the working window, for the list of skills and again for that of agents. */
const LIST_SHARE = 0.02;
const MEMORY_SHARE = 0.2;
export const excludesSchema = z.object({ claudeMdExcludes: z.array(z.string()).default([]) });

/** The items of a batch share the cache for all before the workspace, so what differs between them follows it. */
export async function pinnedAtStart(
  session: Session,
  view: ContextView,
  own: readonly LoadedSkill[],
): Promise<NewText[]> {
  const { setup } = view;
  const { root, places, settings, lineage } = setup;
  const { home, environments } = session.host;
  // A batch item's git status is either clean or the work of other items.
  const isItem = isBatchItem(setup);
  const [instructions, memory, git, catalog] = await Promise.all([
    findInstructions(places, instructionOptions(setup)),
    settings.memory.enabled && !places.isBare ? recall(home, lineage.projectRoot, isOffered(setup, 'MemoryRead')) : '',
    isItem ? '' : environments.forCommands(undefined).then((env) => describeGit(root, env)),
    session.store.catalog(view.toolState.catalog),
  ]);
  if (lineage.rootId === session.id) for (const notice of instructions.notices) session.store.notify(notice);
  return changed(view, {
    instructions: instructions.found.map(quoted).join('\n\n'),
    memory: clip(memory, bytesIn(MEMORY_SHARE, setup)),
    ...listsOf(catalog, setup),
    'MCP servers': session.mcp(view).directory(),
    'skills of your own': own.map(({ text }) => text).join('\n\n'),
    workspace: [describeWorkspace(root), git].filter(Boolean).join('\n'),
    checks: isItem ? checksOfItem(setup) : '',
  });
}

function checksOfItem({ options, variables = {} }: SessionSetup): string {
  const used = new Set(options.verify?.match(/\bLONGHAUL_ITEM\w*/g));
  const values = Object.entries(variables).flatMap(([name, value]) =>
    used.has(name) ? `${name} is set to ${JSON.stringify(value)}.` : [],
  );
  return [aboutChecks(options), values.join(' ')].filter(Boolean).join('\n\n');
}

export function catalogChanges(view: ContextView, catalog: Catalog): NewText[] {
  return changed(view, listsOf(catalog, view.setup));
}

export function serverChanges(mcp: McpServers, view: ContextView): NewText[] {
  const isKnown = view.setup.mcpServers.length > 0 && mcp.isDirectoryKnown();
  return isKnown ? changed(view, { 'MCP servers': mcp.directory() }) : [];
}

/** These are not pinned, since a large repository has hundreds. One that has left comes back with the next read. */
export async function nestedInstructions(
  session: Session,
  view: ContextView,
  results: readonly CallResult[],
): Promise<NewText[]> {
  const { setup } = view;
  const effects = results.flatMap((result) => result.effects);
  const files = effects.flatMap((one) => (one.kind === 'file_read' ? one.path : []));
  const skills = await skillsFor(session, view, [
    ...files,
    ...effects.flatMap((one) => (one.kind === 'file_written' ? one.path : [])),
  ]);
  if (files.length === 0) return skills;
  const places = { ...setup.places, root: setup.root };
  const { found, notices } = await instructionsBeneath(places, instructionOptions(setup), files);
  for (const notice of notices) session.store.notifyOnce(notice);
  const secrets = found.length > 0 ? await session.secrets(view) : [];
  const instructions = found
    .map(
      (instruction) =>
        ({ kind: 'note', topic: instruction.file, text: redacted(quoted(instruction), secrets) }) as const,
    )
    .filter(({ topic, text }) => lastTextOn(view, topic) !== text);
  return [...instructions, ...skills];
}

/** The skills whose `paths` cover one of `files`, and of which the model has not heard. */
async function skillsFor(session: Session, view: ContextView, files: readonly string[]): Promise<NewText[]> {
  const { setup, toolState } = view;
  if (files.length === 0 || !isOffered(setup, 'Skill')) return [];
  const { skills } = await session.store.catalog(toolState.catalog);
  return skills
    .filter(({ isForModel, paths }) => isForModel && paths && coversAny(setup.root, paths, files))
    .filter(({ name }) => !isNameDenied(setup.policy, 'Skill', name))
    .map(({ name, file, description }) => {
      const text = `There is one more skill, for files such as this one. If it fits the task, load it with Skill:\n- ${name}: ${description}`;
      return { kind: 'note', topic: file, text } as const;
    })
    .filter(({ topic, text }) => lastTextOn(view, topic) !== text);
}

function changed(view: ContextView, texts: Record<string, string>): NewText[] {
  return Object.entries(texts).flatMap(([topic, now]): NewText[] => {
    const before = lastTextOn(view, topic);
    const text = now || (before && `What you were told above about ${topic} no longer applies.`);
    return text && text !== before ? [{ kind: 'standing', topic, text }] : [];
  });
}

function listsOf({ skills, agents }: Catalog, setup: SessionSetup): Record<string, string> {
  const budget = bytesIn(LIST_SHARE, setup);
  const list = (tool: string, heading: string, entries: readonly { name: string; description: string }[]): string => {
    const usable = entries.filter(({ name }) => !isNameDenied(setup.policy, tool, name));
    return isOffered(setup, tool) && usable.length > 0 ? `${heading}\n${formatListing(usable, budget)}` : '';
  };
  return {
    skills: list(
      'Skill',
      'These are now all the skills. When one fits the task, load it with Skill before you begin:',
      skills.filter(({ isForModel, paths }) => isForModel && !paths),
    ),
    agents: list(
      'Agent',
      "These are now all the user's own types of subagent, for Agent:",
      agents.filter(({ name }) => isAgentListed(setup.allowlists, name)),
    ),
  };
}

function isOffered({ tools }: SessionSetup, tool: string): boolean {
  return tools.some(({ name }) => name === tool);
}

function bytesIn(share: number, setup: SessionSetup): number {
  return Math.floor(workingWindow(setup) * share * BYTES_PER_TOKEN);
}

export function instructionOptions({ policy, layers }: Pick<SessionSetup, 'policy' | 'layers'>): InstructionOptions {
  return {
    isDenied: (file) => isReadDenied(policy, file),
    excludes: layers.flatMap((layer) => thaw(layer).read(excludesSchema).claudeMdExcludes),
  };
}

function quoted({ file, text }: Instruction): string {
  return `The user's instructions, from ${file}:\n${text}`;
}
