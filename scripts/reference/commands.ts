// The commands and their flags, from the command line's own declarations.
import { Command, type Option } from 'commander';
import { withSessionOptions } from '../../src/cli/options';
import { createProgram } from '../../src/cli/program';
import { bullets, code, listed, type ReferenceEntry, sentence } from './markdown';

const SESSION_FLAGS = withSessionOptions(new Command()).options;

export function commandSections(): Record<string, string> {
  const groups = new Map<string, Command[]>();
  for (const command of createProgram().commands)
    groups.set(command.helpGroup(), [...(groups.get(command.helpGroup()) ?? []), ...leavesOf(command)]);
  const described = new Set(SESSION_FLAGS.map(identityOf));
  const sections = [...groups].map(([heading, commands]) =>
    [`## ${heading.replace(/:$/, '')}`, '', ...commands.flatMap((command) => linesOf(command, described))].join('\n'),
  );
  return { commands: sections.join('\n\n'), flags: bullets(SESSION_FLAGS.map(entryOf)).join('\n') };
}

/** What `longhaul run` says of the flag for this field of a session's input. */
export function flagDescription(field: string): string {
  const flag = SESSION_FLAGS.find((option) => option.attributeName() === field);
  return sentence(flag?.description.replace(' (repeatable)', '') ?? '');
}

/** A command such as `plugin` only holds others. */
function leavesOf(command: Command): Command[] {
  return command.commands.length > 0 ? command.commands.flatMap(leavesOf) : [command];
}

/** A flag that is in `described` is only named, and any other is added to it. */
function linesOf(command: Command, described: Set<string>): string[] {
  const all = command.options.filter(({ hidden }) => !hidden);
  const startsSession = SESSION_FLAGS.every((shared) => all.some((flag) => identityOf(flag) === identityOf(shared)));
  const own = all.filter((flag) => !startsSession || !SESSION_FLAGS.some(({ long }) => long === flag.long));
  const format = own.find(({ long }) => long === '--output-format');
  const flags = own.filter((flag) => flag !== format);
  const known = flags.filter((flag) => described.has(identityOf(flag)));
  const fresh = flags.filter((flag) => !known.includes(flag));
  for (const flag of fresh) described.add(identityOf(flag));

  const formats = format?.argChoices?.filter((choice) => choice !== format.defaultValue);
  const text = [
    sentence(command.description()),
    startsSession && 'Takes the [session flags](#session-flags).',
    known.length > 0 && `Takes ${listed(known.map((flag) => flag.long ?? flag.flags))}.`,
    formats && `Formats: ${formats.map(code).join(', ')}.`,
  ];
  return [
    ...bullets([{ term: usageOf(command), text: command.description() && text.filter(Boolean).join(' ') }]),
    ...bullets(fresh.map(entryOf), '  '),
  ];
}

function usageOf(command: Command): string {
  const operands = command.registeredArguments.map((one) => (one.required ? `<${one.name()}>` : `[${one.name()}]`));
  return [...(command.parent ? [usageOf(command.parent)] : []), command.name(), ...operands].join(' ');
}

function entryOf({ flags, argChoices, description, defaultValue }: Option): ReferenceEntry {
  const usual = defaultValue === undefined ? '' : ` (default: ${defaultValue})`;
  return {
    term: argChoices ? flags.replace(/<.*>/, argChoices.join('|')) : flags,
    text: description && sentence(description + usual),
  };
}

function identityOf({ flags, description }: Option): string {
  return `${flags} ${description}`;
}
