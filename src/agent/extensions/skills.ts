import type { ActiveSkill, ToolState } from '../../core/effects';
import { UserError } from '../../core/errors';
import type { StopCause } from '../../core/tool-calls';
import { expand, type Piece, variablesOfSkill } from '../../engines/extensions/arguments';
import { named, type Skill } from '../../engines/extensions/definitions';
import { lackedBy } from '../../engines/extensions/skills';
import { asSubagents } from '../../engines/hooks/settings';
import { type Policy, withRules } from '../../engines/permissions/policy';
import { type SettingsLayer, thaw, withVariables } from '../../platform/configuration/layer';
import { contains, realPath } from '../../platform/files/paths';
import { redacted } from '../../platform/secrets/redaction';
import { withheldNote } from '../../platform/secrets/variables';
import { skillsOfLastUserTurn, type ContextView } from '../context/conversation';
import { activeHooks } from '../session/hooks';
import { SecretScope } from '../session/secret-scope';
import type { Session } from '../session/session';
import type { SessionSetup } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import { isNameDenied, objectionToCall } from '../tools/availability';
import { MAX_RESULT_CHARS } from '../tools/define-tool';
import { howItEnded } from '../tools/result-texts';
import type { LoadedSkill, SkillLoader } from '../tools/tool-context';

const COMMAND_TIMEOUT_MS = 60_000;
const MAX_COMMAND_OUTPUT_CHARS = 20_000;

/** How a session loads its skills. */
export class Skills implements SkillLoader {
  constructor(
    private readonly session: Session,
    private readonly view: ContextView,
    private readonly state: ToolState,
    private readonly signal: AbortSignal,
  ) {}

  async find(name: string): Promise<Skill | undefined> {
    const { skills } = await this.session.store.catalog(this.state.catalog);
    return named(skills, name);
  }

  /** `key` is the same on every attempt, so that the skill's commands run once. Throws a UserError. */
  async load(skill: Skill, args: string, key: string): Promise<LoadedSkill> {
    const { session, view } = this;
    const { variables: missing, programs } = await lackedBy(skill, await session.environment(view));
    const secret = await SecretScope.of(session.host.environments, view).withheld();
    const withheld = secret.filter((name) => missing.includes(name));
    const unset = missing.filter((name) => !withheld.includes(name));
    const problems = [
      unset.length > 0 && `It needs ${unset.join(', ')} in the environment in which the session starts.`,
      programs.length > 0 && `It needs ${programs.join(', ')} on the PATH.`,
      withheld.length > 0 && withheldNote(withheld),
    ].filter(Boolean);
    if (problems.length > 0) throw new UserError(`The skill ${skill.name} cannot be loaded. ${problems.join(' ')}`);

    const active = await activeFrom(skill, view.setup);
    const policy = await withSkills(view.setup.policy, [...this.state.skills, active]);
    const pieces = expand(skill, args, { projectRoot: view.setup.root, sessionId: session.id });
    const keyAt = (index: number): string => `${key}.inline-${index}`;
    const commandKeys = pieces.flatMap((piece, index) => ('text' in piece ? [] : keyAt(index)));
    if (commandKeys.length > 0) await session.store.journal.create(sessionKeys.skillCommands(key), commandKeys);
    let body = '';
    for (const [index, piece] of pieces.entries()) {
      body += 'text' in piece ? piece.text : await this.outputOf(skill, piece, policy, keyAt(index));
    }
    const files = skill.folder ? ` The files that it names are in ${skill.folder}` : '';
    const masked = redacted(body, await session.secrets(view));
    const fitted = await session.store.outputs.fit(`${key}.skill`, masked, MAX_RESULT_CHARS);
    return { text: `Follow the skill ${skill.name} for this request.${files}\n\n${fitted}`, active };
  }

  /** Ends the commands of a `load` that was interrupted. Returns whether it had any. */
  async stop(key: string, cause: StopCause): Promise<boolean> {
    const { session, view } = this;
    const keys = (await session.store.journal.read(sessionKeys.skillCommands(key))) ?? [];
    await Promise.all(keys.map((one) => session.commands(view).stop(one, cause)));
    return keys.length > 0;
  }

  /** Those that the agent's file names. They stay for good, so their `allowed-tools` do not come with them. */
  async agentsOwn(): Promise<LoadedSkill[]> {
    const { setup } = this.view;
    const loaded: LoadedSkill[] = [];
    for (const [index, name] of (setup.agent?.skills ?? []).entries()) {
      const skill = await this.find(name);
      if (skill?.isForModel && !isNameDenied(setup.policy, 'Skill', skill.name)) {
        const { text } = await this.load(skill, '', `${setup.runId}-skill-${index}`);
        loaded.push({ text, active: await activeFrom({ ...skill, allowedTools: [] }, setup) });
      } else {
        this.session.store.notify(
          `${setup.agent?.file} names the skill ${name}, but the model may load no such skill.`,
        );
      }
    }
    return loaded;
  }

  /** Those of a user turn that is taken up again. The files say what they grant now, since trust may have ended. */
  async renewed(): Promise<ActiveSkill[]> {
    const renew = async (name: string): Promise<ActiveSkill> => {
      const skill = await this.find(name);
      if (skill && !skill.runsIn) return activeFrom(skill, this.view.setup);
      return { name, source: name, deny: [], ...this.state.skills.find((one) => one.name === name), allow: [] };
    };
    return Promise.all(skillsOfLastUserTurn(this.view).map(renew));
  }

  /** A command that would need a hook's or a person's word is left to the model, whose calls get that. */
  private async outputOf(
    skill: Skill,
    { command, env, written }: Exclude<Piece, { text: string }>,
    policy: Policy,
    key: string,
  ): Promise<string> {
    const { session, view, signal } = this;
    const { cwd } = this.state;
    const call = session.host.toolRegistry.parse({ id: key, name: 'Bash', input: { command } });
    const loaded = [...this.state.skills, { source: skill.file }];
    const setup = { ...view.setup, hooks: activeHooks(view.setup, loaded) };
    const mayRun = skill.isTrusted && (await objectionToCall(call, setup, policy, this.state)) === undefined;
    if (!mayRun) return `[Not run: \`${written}\`. Run it yourself if you need its output.]`;

    const job = { script: command, env, cwd, timeoutMs: COMMAND_TIMEOUT_MS, sandbox: view.setup.sandbox };
    const exit = await session.commands(view).run(key, job, { signal, progress: () => undefined });
    const output = (await session.store.outputs.excerpt(key, MAX_COMMAND_OUTPUT_CHARS)).trimEnd();
    if (exit.kind === 'exited' && exit.code === 0) return output;
    // What the sandbox has stopped, the model can run again with an approval.
    return `${output}\n[The command ${howItEnded(exit)}.] It was \`${written}\`.`;
  }
}

/** The session's rules, with those of the skills that are loaded. */
export async function withSkills(policy: Policy, skills: readonly ActiveSkill[]): Promise<Policy> {
  for (const { source, isManaged, allow, deny } of skills) {
    const layer = { scope: isManaged ? 'managed' : 'user', source, base: policy.root, isTrusted: true } as const;
    ({ policy } = await withRules(policy, { allow, deny }, layer));
  }
  return policy;
}

/** Their hooks, each as one more settings file. So they are fixed at the start, and bound by trust, as all others are. */
export function layersOfSkills(skills: readonly Skill[], base: string): SettingsLayer[] {
  return skills.flatMap((skill) => {
    const { name, file: source, scope, isTrusted, hooks, runsIn } = skill;
    const values = { hooks: runsIn ? asSubagents(hooks) : hooks };
    return hooks
      ? thaw({ scope, source, base, isTrusted, skill: name, variables: variablesOfSkill(skill), values })
      : [];
  });
}

async function activeFrom(skill: Skill, { root, lineage }: SessionSetup): Promise<ActiveSkill> {
  const { name, file, folder, scope, effort, allowedTools, disallowedTools } = skill;
  const filled = (rule: string): string =>
    withVariables(rule, { ...variablesOfSkill(skill), CLAUDE_PROJECT_DIR: root });
  // A link may lead elsewhere than it did when the skill was found.
  const folders = (folder ? [folder, await realPath(folder)] : []).filter(
    (one) => skill.isTrusted || contains(lineage.projectRoot, one),
  );
  const reading = folders.map((one) => `Read(/${one.replaceAll(/[*?[\]\\]/g, String.raw`\$&`)}/**)`);
  return {
    name,
    source: file,
    isManaged: scope === 'managed',
    effort,
    allow: [...allowedTools.map(filled), ...new Set(reading)],
    deny: disallowedTools.map(filled),
  };
}
