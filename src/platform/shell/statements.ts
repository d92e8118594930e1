// Reads single commands and redirects out of the shapes that the grammar gives them.

import { type Assignment, literal, literalValue, type Redirect, type Word } from './script';
import { childOfType, childrenInField, isRedirect, type SyntaxNode } from './syntax';
import { readWord } from './words';

const CHAINS = new Set(['list', 'pipeline', 'negated_command', 'redirected_statement']);
/** Between `[` and `]`, any other operator is the shell's own: `[ a > b ]` writes to `b`. */
const TEST_PUNCTUATION = new Set(['[', ']', '!', '=', '==', '!=']);

export function wordNodesOf(command: SyntaxNode): SyntaxNode[] {
  if (command.type === 'test_command') return command.children.flatMap(termsOf);
  const isPrefix = (node: SyntaxNode): boolean => command.type === 'command' && node.type === 'variable_assignment';
  return command.children.filter((node) => !isPrefix(node) && !isRedirect(node) && node.type !== 'comment');
}

export function assignmentsOf(command: SyntaxNode): Assignment[] {
  if (command.type !== 'command') return [];
  return command.children
    .filter(({ type }) => type === 'variable_assignment')
    .map((assignment) => {
      const [value] = childrenInField(assignment, 'value');
      return { name: assignedName(assignment), value: value ? readWord(value) : literal('') };
    });
}

/** Those that outlast a command, unlike the `A` of `A=1 make`. */
export function variablesSetBy(node: SyntaxNode): string[] {
  if (node.type === 'command') return [];
  const counters = node.type === 'for_statement' ? childrenInField(node, 'variable') : [];
  const assignments = node.children.filter(({ type }) => type === 'variable_assignment');
  return [...counters.map(({ text }) => text), ...assignments.map(assignedName)];
}

export function assignedName(assignment: SyntaxNode): string {
  const [target] = assignment.children;
  return (target?.children[0] ?? target)?.text ?? '';
}

export function isMisreadTest(node: SyntaxNode): boolean {
  const isForeign = ({ type, isNamed }: SyntaxNode): boolean =>
    isNamed ? type === 'redirected_statement' || type === 'regex' : !TEST_PUNCTUATION.has(type);
  return node.children[0]?.type === '[' && wordNodesOf(node).some(isForeign);
}

/** The grammar files the `b` of `a >file b` under the redirect, though it is an argument of `a`. */
export function strayArguments(redirect: SyntaxNode): SyntaxNode[] {
  const destinations = childrenInField(redirect, 'destination');
  return [
    ...(closesDescriptor(redirect) ? destinations : destinations.slice(1)),
    ...childrenInField(redirect, 'argument'),
    ...redirect.children.filter(isRedirect).flatMap(strayArguments),
  ];
}

/** The grammar hangs the redirect of `a && b >file` on the whole list, though it belongs to `b`. */
export function redirectedPart(statement: SyntaxNode): SyntaxNode {
  const last = statement.children.findLast((child) => !isRedirect(child));
  return last && CHAINS.has(statement.type) ? redirectedPart(last) : statement;
}

export function readRedirect(node: SyntaxNode): Omit<Redirect, 'folders'> {
  if (closesDescriptor(node)) return { direction: 'descriptor', target: literal('-') };
  const at = node.children.findIndex(({ isNamed }) => !isNamed);
  const [operator, operand] = node.children.slice(at);
  if (operand?.type === 'heredoc_start') return { direction: 'text', target: literal(operand.text) };
  const target = operand ? readWord(operand) : literal('');
  return { direction: directionOf(operator?.type, target), target };
}

function directionOf(operator: string | undefined, target: Word): Redirect['direction'] {
  if (operator === '<<<') return 'text';
  if ((operator === '<&' || operator === '>&') && /^(?:\d+|-)$/.test(literalValue(target) ?? '')) return 'descriptor';
  return operator === '<' || operator === '<&' ? 'read' : 'write';
}

function closesDescriptor(redirect: SyntaxNode): boolean {
  return (childOfType(redirect, '>&-') ?? childOfType(redirect, '<&-')) !== undefined;
}

function termsOf(node: SyntaxNode): SyntaxNode[] {
  return node.type.endsWith('_expression') && node.type !== 'brace_expression'
    ? node.children.flatMap(termsOf)
    : [node];
}
