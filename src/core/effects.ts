import { z } from 'zod';
import type { Mode } from './session-api';

export const todoSchema = z.object({
  content: z.string().min(1).describe('The step, as an instruction: "Run the tests"'),
  status: z.enum(['pending', 'in_progress', 'completed']),
  activeForm: z.string().optional().describe('The step while under way: "Running the tests"'),
});
export type Todo = z.infer<typeof todoSchema>;

/** Work that goes on in the background. */
export interface Task {
  readonly id: string;
  /** The call that started it, under which it is journalled. */
  readonly toolUseId: string;
  readonly summary: string;
  /** Its workflow, if it is an agent or a batch and not a command. */
  readonly childId?: string;
  readonly name?: string;
}

/** A skill that was loaded in this user turn, with the rules that it brings. */
export interface ActiveSkill {
  readonly name: string;
  readonly source: string;
  readonly isManaged?: boolean;
  readonly allow: readonly string[];
  readonly deny: readonly string[];
  /** Takes the place of the session's while the skill lasts. */
  readonly effort?: 'low' | 'medium' | 'high' | 'xhigh' | 'max';
}

/** Where the skills and agent files of this user turn are journalled. */
export interface CatalogRef {
  readonly sessionId: string;
  readonly key: string;
  /** The variables that skills have declared. Their values are redacted. */
  readonly secretNames: readonly string[];
}

/** What the agent's commands have exported. */
export interface SealedVariables {
  /** Encrypted, since any of them may be a secret. */
  readonly sealed: string;
  /** Stands for the workspace and the confinement in which they hold. */
  readonly scope: string;
}

/** The user's reply to an MCP server's question, in the protocol's form. */
export type ElicitationAnswer =
  | { action: 'accept'; content?: Record<string, string | number | boolean | string[]> }
  | { action: 'decline' | 'cancel' };

/** A reply that came after its server had stopped waiting. */
export interface UnsentAnswer {
  /** Stands for the tool, its input and the question. */
  readonly to: string;
  readonly answer: ElicitationAnswer;
}

/** The only way in which a tool changes its session. Effects are stored with the call's result. */
export type Effect =
  | { kind: 'cwd'; path: string }
  | { kind: 'variables'; variables?: SealedVariables }
  | { kind: 'mode'; mode: Mode }
  | { kind: 'unsent_answer'; unsent?: UnsentAnswer }
  | { kind: 'todos'; todos: Todo[] }
  | { kind: 'progress'; text: string }
  | { kind: 'user_turn'; catalog?: CatalogRef }
  | { kind: 'skill'; skill: ActiveSkill }
  | { kind: 'task_started'; task: Task }
  | { kind: 'task_ended'; taskId: string }
  | { kind: 'file_read' | 'file_written'; path: string; hash: string };

/** What tools know of the session: the sum of every effect so far. */
export interface ToolState {
  readonly cwd: string;
  readonly variables?: SealedVariables;
  readonly mode: Mode;
  /** It lasts until it is used, or the user speaks again. */
  readonly unsentAnswer?: UnsentAnswer;
  readonly todos: readonly Todo[];
  readonly progress: string;
  readonly catalog?: CatalogRef;
  readonly skills: readonly ActiveSkill[];
  /** Those whose end the model has not been told of. */
  readonly tasks: readonly Task[];
  /** In the order of their last change. */
  readonly changedFiles: readonly string[];
  /** By real path, the hash of each file as the model last saw it. */
  readonly knownFiles: ReadonlyMap<string, string>;
}

export function initialToolState(cwd: string): ToolState {
  return {
    cwd,
    mode: 'default',
    todos: [],
    progress: '',
    skills: [],
    tasks: [],
    changedFiles: [],
    knownFiles: new Map(),
  };
}

export function applyEffect(state: ToolState, effect: Effect): ToolState {
  switch (effect.kind) {
    case 'cwd':
      return { ...state, cwd: effect.path };
    case 'variables':
      return { ...state, variables: effect.variables };
    case 'mode':
      return { ...state, mode: effect.mode };
    case 'unsent_answer':
      return { ...state, unsentAnswer: effect.unsent };
    case 'todos':
      return { ...state, todos: effect.todos };
    case 'progress':
      return { ...state, progress: effect.text };
    case 'user_turn':
      return { ...state, catalog: effect.catalog, skills: [], unsentAnswer: undefined };
    case 'skill':
      return { ...state, skills: [...state.skills.filter(({ name }) => name !== effect.skill.name), effect.skill] };
    case 'task_started':
      return { ...state, tasks: [...state.tasks, effect.task] };
    case 'task_ended':
      return { ...state, tasks: state.tasks.filter(({ id }) => id !== effect.taskId) };
    case 'file_read':
      return { ...state, knownFiles: new Map(state.knownFiles).set(effect.path, effect.hash) };
    case 'file_written': {
      const changedFiles = [...state.changedFiles.filter((path) => path !== effect.path), effect.path];
      return { ...applyEffect(state, { ...effect, kind: 'file_read' }), changedFiles };
    }
  }
}
