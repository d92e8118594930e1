// Bash runs the substitution in `list[$(command)]` whenever such text is used as a number or as a variable's name,
// even if it arrives in quotes or in a variable. No syntax tree shows that command, so these places raise a doubt.

import { literalValue, mayBeMany, setOf, type Word } from './script';
import { assignedName, childOfType, childrenInField, type SyntaxNode, leavesOf } from './syntax';

/** Variables whose values bash evaluates. */
const EVALUATED_VARIABLES = setOf(
  'BASH_ALIASES BASH_CMDS BASH_ENV ENV HISTCMD OPTIND PROMPT_COMMAND PS4 RANDOM SECONDS SRANDOM',
);
/** Builtins that take code, or change what a later name runs. */
const EVALUATING_BUILTINS = setOf('alias bind compgen complete enable fc hash let mapfile readarray');
const DECLARING_BUILTINS = setOf('declare export local readonly typeset');
const NAMING_BUILTINS = setOf('getopts read unset');
const NUMERIC_TESTS = setOf('-eq -ne -lt -le -gt -ge');

export function isEvaluatedVariable(name: string): boolean {
  return EVALUATED_VARIABLES.has(name) || name.startsWith('BASH_FUNC_');
}

export function syntaxEvaluatesData(node: SyntaxNode): boolean {
  switch (node.type) {
    case 'arithmetic_expansion':
    case 'compound_statement':
    case 'c_style_for_statement':
      return !childOfType(node, '{') && arithmeticEvaluatesData(node.children.filter(({ field }) => field !== 'body'));
    case 'subscript':
      return arithmeticEvaluatesData(childrenInField(node, 'index'));
    case 'array':
      return node.children.some(({ text }) => text.startsWith('['));
    case 'expansion':
      return expansionEvaluatesData(node);
    case 'file_redirect':
      return isExpandedTwice(node);
    case 'variable_assignment':
      return isEvaluatedVariable(assignedName(node));
    case 'for_statement':
      return childrenInField(node, 'variable').some(({ text }) => isEvaluatedVariable(text));
    default:
      return false;
  }
}

/** When the target of `>&` turns out to be no descriptor, bash expands it again to get a file name. */
function isExpandedTwice(redirect: SyntaxNode): boolean {
  const [target] = childrenInField(redirect, 'destination');
  return childOfType(redirect, '>&') !== undefined && !/^[\w./-]+$/.test(target?.text ?? '');
}

/** Whether an arithmetic expression or a subscript holds anything but numbers and operators. */
function arithmeticEvaluatesData(nodes: readonly SyntaxNode[]): boolean {
  return nodes.flatMap(leavesOf).some(({ isNamed, text }) => isNamed && !/^(?:-?\d+|[@*])$/.test(text));
}

/** Covers `${!name}`, `${name@P}` and `${name:offset}`. */
function expansionEvaluatesData({ children }: SyntaxNode): boolean {
  const offset = children.findIndex(({ type }) => type === ':');
  return (
    children.some(({ type }) => type === '!' || type === 'P') ||
    (offset >= 0 && arithmeticEvaluatesData(children.slice(offset)))
  );
}

export function commandEvaluatesData([first, ...words]: readonly Word[]): boolean {
  const name = literalValue(first) ?? '';
  if (DECLARING_BUILTINS.has(name)) return !words.every(isPlainDeclaration);
  if (NAMING_BUILTINS.has(name)) return !words.every(isPlainName);
  switch (name) {
    case 'wait':
      return words.some((word) => literalValue(word)?.startsWith('-') && word.source.includes('p'));
    case 'printf':
      return mayBeOption(words[0], '-v') && !words.slice(0, 2).every(isPlainName);
    case '[':
    case 'test':
      return words.some(mayBeMany) || testsComputedName(words);
    case '[[':
      return testsComputedName(words) || comparesComputedNumbers(words);
    default:
      return EVALUATING_BUILTINS.has(name);
  }
}

function isPlainName(word: Word): boolean {
  return word.kind === 'literal' && !word.value.includes('[') && !isEvaluatedVariable(word.value);
}

function isPlainDeclaration(word: Word): boolean {
  const text = literalValue(word) ?? word.source;
  // The other attributes make arrays, integers and references, all of which evaluate what they are given.
  if (/^[-+]/.test(text)) return /^[-+][-fFgprx]+$/.test(text);
  const [, name, value = ''] = /^(\w+)(?:\+?=(.*))?$/s.exec(text) ?? [];
  return name !== undefined && !isEvaluatedVariable(name) && !value.startsWith('(') && !mayBeMany(word);
}

function mayBeOption(word: Word | undefined, option: string): boolean {
  return word !== undefined && (word.kind !== 'literal' || word.value.startsWith(option));
}

function testsComputedName(words: readonly Word[]): boolean {
  return words.some((word, at) => mayBeOption(words[at - 1], '-v') && !isPlainName(word));
}

function comparesComputedNumbers(words: readonly Word[]): boolean {
  const isNumber = (word: Word | undefined): boolean => /^(?:-?\d+|\$[?#])$/.test(word?.source ?? '');
  return words.some(
    (word, at) => NUMERIC_TESTS.has(word.source) && !(isNumber(words[at - 1]) && isNumber(words[at + 1])),
  );
}
