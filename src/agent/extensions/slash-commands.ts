import { UserError } from '../../core/errors';
import { splitArguments } from '../../engines/extensions/arguments';
import type { Catalog } from '../../engines/extensions/catalog';
import { named } from '../../engines/extensions/definitions';
import { unknownCommand } from '../../engines/extensions/unknown-command';
import type { ContextView } from '../context/conversation';
import type { Session } from '../session/session';
import type { TurnInput } from '../state/entries';
import { isNameDenied } from '../tools/availability';
import { MAX_RESULT_CHARS } from '../tools/define-tool';
import type { LoadedSkill } from '../tools/tool-context';
import { Skills } from './skills';

const COMMAND = /^\s*\/(\S+)\s*(.*)$/s;

/** For a message that looks like a command and is none. */
export function unknownCommandIn(message: string, { skills }: Catalog): string | undefined {
  const [, name] = COMMAND.exec(message) ?? [];
  return name === undefined || named(skills, name) ? undefined : unknownCommand(name, skills);
}

/**
 * What a message such as `/release 2.0` brings with it. One that names no skill or prompt is only a message, since it
 * may begin with a path. Throws a UserError if it names one that cannot be loaded.
 */
export async function invokedBy(
  message: string,
  session: Session,
  view: ContextView,
  { key, signal }: { key: string; signal: AbortSignal },
): Promise<TurnInput> {
  const [, name, args = ''] = COMMAND.exec(message) ?? [];
  if (name === undefined) return { prose: [], effects: [] };
  const skills = new Skills(session, view, view.toolState, signal);
  const skill = await skills.find(name);
  const withoutRules = (text: string): LoadedSkill => ({
    text,
    active: { name: skill?.name ?? name, source: name, allow: [], deny: [] },
  });

  let loaded: LoadedSkill | undefined;
  if (!skill) {
    const unknown = unknownCommandIn(message, await session.store.catalog(view.toolState.catalog));
    if (unknown) session.store.notify(`${unknown} The message goes to the model as it is.`);
    const prompt = await session.mcp(view).prompt(name, splitArguments(args), signal);
    const text = prompt && (await session.store.outputs.fit(`${key}.prompt`, prompt, MAX_RESULT_CHARS));
    loaded = text ? withoutRules(`The user's command stands for this:\n\n${text}`) : undefined;
  } else if (!skill.isForUser) {
    throw new UserError(`/${name} is not a command: ${skill.file} sets user-invocable to false.`);
  } else if (isNameDenied(view.setup.policy, 'Skill', skill.name, args)) {
    throw new UserError(`/${name} is denied by a permission rule.`);
  } else if (skill.runsIn) {
    loaded = withoutRules(`The user asks for a skill. Call Skill with ${JSON.stringify({ skill: skill.name, args })}`);
  } else {
    loaded = await skills.load(skill, args, key);
  }
  if (!loaded) return { prose: [], effects: [] };
  return {
    prose: [{ kind: 'skill', topic: `/${loaded.active.name}`, text: loaded.text }],
    effects: [{ kind: 'skill', skill: loaded.active }],
  };
}
