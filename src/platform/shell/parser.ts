import path from 'node:path';
import type { Language } from 'web-tree-sitter';
import { findAmbiguity, isMisreadName, isMisreadTest } from './ambiguity';
import { commandEvaluatesData, isEvaluatedVariable, syntaxEvaluatesData } from './evaluation';
import {
  type Assignment,
  cdTarget,
  commandText,
  type Construct,
  type Ambiguity,
  type Folders,
  literalValue,
  MAX_WRAPPER_DEPTH,
  type Redirect,
  type ParsedScript,
  setOf,
  type SimpleCommand,
  within,
  type Word,
} from './script';
import {
  isRedirect,
  loadGrammar,
  readSyntax,
  redirectedPart,
  strayArguments,
  type SyntaxNode,
  leavesOf,
  variablesSetBy,
  wordNodesOf,
} from './syntax';
import { assignmentsOf, readRedirect, readWord } from './words';
import { unwrap } from './wrappers';

const COMMANDS = setOf('command declaration_command unset_command test_command');
const LOOPS = setOf('for_statement c_style_for_statement while_statement');
const ARITHMETIC_OPENERS = setOf('$(( $[ ((');
/** Nodes whose children run one after another, whatever became of the one before. */
const SEQUENCES = setOf(`program subshell compound_statement do_group command_substitution process_substitution
  if_statement elif_clause else_clause case_item while_statement`);
/** After one of these, a command may be skipped, run in a subshell or fail, and still let an `&&` go on. */
const BYPASSES = setOf('|| | |& !');
const UNPREDICTABLE_MOVES = setOf('pushd popd source .');
/** Each `cd` that may fail doubles the possibilities. */
const MAX_FOLDERS = 32;

export interface ShellParser {
  /** Never throws: whatever cannot be analysed is among the script's `ambiguities`. */
  parse(command: string): ParsedScript;
}

/** Initialising tree-sitter twice at once would leave one of the grammars in a discarded wasm instance. */
let loading: Promise<Language> | undefined;

export async function loadShellParser(): Promise<ShellParser> {
  const grammar = await (loading ??= loadGrammar());
  // A call is asked about its command a dozen times on its way.
  let last: { command: string; script: ParsedScript } | undefined;
  return {
    parse(command) {
      if (last?.command !== command) last = { command, script: new Analysis(grammar).of(command) };
      return last.script;
    },
  };
}

interface Nesting {
  readonly depth: number;
  readonly inLoop: boolean;
  /** Whether the code runs in a folder that cannot be known. */
  readonly elsewhere: boolean;
  /** Whether a command must run in this shell, and succeed, for the rest of its `&&` chain to run. */
  readonly isGate: (command: SyntaxNode) => boolean;
}

class Analysis {
  readonly #commands: SimpleCommand[] = [];
  readonly #redirects: Redirect[] = [];
  readonly #constructs = new Set<Construct>();
  readonly #variables = new Set<string>();
  readonly #ambiguities: Ambiguity[] = [];
  readonly #tracker = new FolderTracker();
  readonly #strayArguments = new Map<SyntaxNode, SyntaxNode[]>();

  constructor(private readonly grammar: Language) {}

  of(source: string): ParsedScript {
    this.#addScript(source, { depth: 0, inLoop: false, elsewhere: false, isGate: () => false });
    const settle = <T extends { folders: Folders }>(found: T): T =>
      this.#tracker.isUnreliable ? { ...found, folders: undefined } : found;
    return {
      commands: this.#commands.map(settle),
      redirects: this.#redirects.map(settle),
      constructs: [...this.#constructs],
      variables: [...this.#variables],
      ambiguities: this.#ambiguities,
    };
  }

  #addScript(source: string, nesting: Nesting): void {
    const { root, ambiguity } = readSyntax(this.grammar, source);
    if (ambiguity) this.#note(ambiguity, source);
    if (!root) return;
    const misread = ambiguity ? undefined : findAmbiguity(root, source);
    if (misread !== undefined) this.#note('ambiguous-syntax', misread);
    this.#visit(root, { ...nesting, isGate: gateTest(root) });
  }

  #visit(node: SyntaxNode, nesting: Nesting): void {
    const construct = constructOf(node);
    if (construct) this.#constructs.add(construct);
    if (construct === 'function') this.#tracker.defer();
    for (const name of variablesSetBy(node)) this.#variables.add(name);
    if (syntaxEvaluatesData(node)) this.#note('evaluated-data', node.text);
    if (node.type === '||') this.#tracker.branch();
    if (node.type === 'redirected_statement' || node.type === 'function_definition') this.#adoptStrayArguments(node);
    if (isRedirect(node)) this.#redirects.push({ ...readRedirect(node), folders: this.#folders(nesting) });

    const inside = construct === 'loop' ? { ...nesting, inLoop: true } : nesting;
    for (const child of node.children) {
      if (SEQUENCES.has(node.type)) this.#tracker.branch();
      this.#visit(child, inside);
    }
    if (SEQUENCES.has(node.type)) this.#tracker.branch();
    if (COMMANDS.has(node.type)) this.#addStatement(node, nesting);
  }

  #adoptStrayArguments(statement: SyntaxNode): void {
    const strays = strayArguments(statement);
    if (strays.length === 0) return;
    const owner = redirectedPart(statement);
    if (!COMMANDS.has(owner.type)) this.#note('ambiguous-syntax', statement.text);
    this.#strayArguments.set(owner, [...strays, ...(this.#strayArguments.get(owner) ?? [])]);
  }

  #addStatement(node: SyntaxNode, nesting: Nesting): void {
    const words = [...wordNodesOf(node), ...(this.#strayArguments.get(node) ?? [])].map(readWord);
    const isMisread = isMisreadTest(node) || (node.type === 'command' && isMisreadName(words[0]));
    if (isMisread || strayArguments(node).length > 0) this.#note('ambiguous-syntax', node.text);
    this.#addCommand(words, assignmentsOf(node), nesting, nesting.isGate(node));
  }

  #addCommand(words: readonly Word[], assignments: readonly Assignment[], nesting: Nesting, isGate = false): void {
    const source = commandText(words);
    if (words[0]?.kind !== 'literal') this.#note('computed-command', source);
    if (words.length === 0) return;
    if (commandEvaluatesData(words) || assignments.some(({ name }) => isEvaluatedVariable(name))) {
      this.#note('evaluated-data', source);
    }

    const wrapped = unwrap(words);
    const isTransparent = wrapped.some((inner) => inner.kind === 'command' && inner.isTransparent);
    this.#commands.push({ assignments, words, isTransparent, folders: this.#folders(nesting) });
    this.#tracker.follow(words, isGate, nesting.inLoop || nesting.elsewhere);

    for (const inner of wrapped) {
      if (inner.kind === 'unknown' || nesting.depth >= MAX_WRAPPER_DEPTH) {
        this.#note(inner.kind === 'unknown' ? 'computed-command' : 'too-wrapped', source);
        continue;
      }
      const inside = { ...nesting, depth: nesting.depth + 1, elsewhere: nesting.elsewhere || inner.elsewhere === true };
      if (inner.kind === 'script') {
        this.#addScript(inner.source, inside);
      } else {
        if (isMisreadName(inner.words[0])) this.#note('ambiguous-syntax', source);
        this.#addCommand(inner.words, [...assignments, ...(inner.assignments ?? [])], inside);
      }
    }
  }

  #folders({ elsewhere }: Nesting): Folders {
    return elsewhere ? undefined : this.#tracker.current;
  }

  #note(reason: Ambiguity['reason'], source: string): void {
    this.#ambiguities.push({ reason, source });
  }
}

function constructOf({ type, text, field }: SyntaxNode): Construct | undefined {
  if (LOOPS.has(type)) return 'loop';
  if (ARITHMETIC_OPENERS.has(type)) return 'arithmetic';
  if (type === 'function_definition') return 'function';
  if (type === 'variable_assignment') return 'assignment';
  if (type === 'simple_expansion' || type === 'expansion') return text.trim() === '$?' ? undefined : 'variable';
  return type === '&' && field !== 'operator' ? 'background' : undefined;
}

/** Works on tokens, because the grammar groups lists and pipes differently from bash once there is a redirect. */
function gateTest(root: SyntaxNode): Nesting['isGate'] {
  const tokens = leavesOf(root).filter(({ type }) => type !== 'comment');
  const bypassed = new Set(
    tokens.filter((_, at) => BYPASSES.has(tokens[at - 1]?.type ?? '')).map(({ start }) => start),
  );
  const required = new Set(tokens.filter((_, at) => tokens[at + 1]?.type === '&&').map(({ end }) => end));
  return ({ start, end }) => required.has(end) && !bypassed.has(start);
}

/** Follows `cd` through a script in source order, keeping every folder that the shell may be in. */
class FolderTracker {
  current: Folders = ['.'];
  #visited: Folders = ['.'];
  #hasMoved = false;
  #isOrderUnknown = false;

  /** Whether a later `cd` may undo even the answers already given, through a loop or a function. */
  get isUnreliable(): boolean {
    return this.#isOrderUnknown && this.#hasMoved;
  }

  /** Notes a command. If it `isGate`, nothing runs before the next `branch()` unless it ran and succeeded. */
  follow([first, ...words]: readonly Word[], isGate: boolean, mayRepeat: boolean): void {
    const name = literalValue(first) ?? '';
    if (name !== 'cd' && !UNPREDICTABLE_MOVES.has(name)) return;
    this.#hasMoved = true;
    this.#isOrderUnknown ||= mayRepeat;
    const target = name === 'cd' ? cdTarget(words) : undefined;
    if (target === undefined || !this.current || !this.#visited || this.#visited.length > MAX_FOLDERS) {
      this.current = this.#visited = undefined;
      return;
    }
    // `cd link/..` goes back to where the link is, and failing that to the parent of what it points to.
    const reached = this.current.map((from) => within(from, target)).flatMap((to) => [to, path.posix.normalize(to)]);
    this.#visited = [...new Set([...this.#visited, ...reached])];
    this.current = isGate ? [...new Set(reached)] : this.#visited;
  }

  /** Notes a point that is reached whether or not the commands before it succeeded. */
  branch(): void {
    this.current = this.#visited;
  }

  /** Notes code that runs later than where it is written. */
  defer(): void {
    this.#isOrderUnknown = true;
  }
}
