import { type JSONVisitor, type ParseOptions, printParseErrorCode, visit } from 'jsonc-parser';
import { plural } from '../../core/text';
import { type Flaw, MAX_NESTING } from './flaw';

/** A syntax tree takes a few hundred bytes for each. */
const MAX_JSON_VALUES = 1_000_000;

/**
 * The first reason not to parse `text`. This stops there, where a parser would collect every error and recurse to
 * any depth. The message follows the name of the text.
 */
export function flawInJson(text: string, options: ParseOptions): Flaw | undefined {
  let flaw: Flaw | undefined;
  let [depth, values] = [0, 0];
  const stop = (offset: number, message: string): never => {
    flaw = { offset, message };
    // The visitor has no other way out.
    throw new Error(message);
  };
  const count = (offset: number): void => {
    if (++values > MAX_JSON_VALUES) stop(offset, `has over ${plural(MAX_JSON_VALUES, 'value')}`);
  };
  const enter = (offset: number): void => {
    if (++depth > MAX_NESTING) stop(offset, `is nested over ${MAX_NESTING} levels deep`);
    count(offset);
  };
  const leave = (): number => depth--;
  const visitor: JSONVisitor = {
    onObjectBegin: enter,
    onArrayBegin: enter,
    onObjectEnd: leave,
    onArrayEnd: leave,
    onLiteralValue: (_, offset) => count(offset),
    onError(code, offset) {
      const problem = printParseErrorCode(code).replaceAll(/\B(?=[A-Z])/g, ' ');
      stop(offset, `is not valid JSON in UTF-8: ${problem.toLowerCase()}`);
    },
  };
  try {
    visit(text, visitor, options);
  } catch (error) {
    if (!flaw) throw error;
  }
  return flaw;
}
