// The commands that are known to delete or overwrite for good. This only adds caution: what it misses is still judged
// by the rules and the classifier.
import { programOf } from './exit-codes';
import { type ParsedScript, setOf, type SimpleCommand } from './script';

const ALWAYS = setOf('dropdb dropuser mkfs rimraf rm shred truncate unlink wipefs');
const SQL_CLIENTS = setOf('duckdb mariadb mysql psql sqlite3');
const SQL = /\b(drop\s+(table|database|schema|column)|truncate\s|delete\s+from)/i;

/** A word of its own among the arguments. */
const word = (choices: string): RegExp => new RegExp(` (${choices})(?= )`);
/** Whatever follows one of git's subcommands, which may come after git's own options. */
const git = (subcommand: string, rest: string): RegExp =>
  new RegExp(`^( -[cC] \\S+| --\\S+)* ${subcommand}(?= )${rest}`);
const having = (choices: string): string => `.*${word(choices).source}`;

/** By program, tried on its arguments with a space around each. */
const WITH_ARGUMENTS = new Map<string, readonly RegExp[]>(
  Object.entries({
    aws: [word('rm|rb|--delete|delete-\\S+|terminate-\\S+')],
    az: [word('delete|purge')],
    dd: [word('of=(?!/dev/null )\\S+')],
    docker: [word('rm|rmi|prune'), /\bdown\b.* (-v|--volumes) /],
    find: [word('-delete')],
    gcloud: [word('delete|rm')],
    gh: [word('delete')],
    git: [
      git('reset', having('--hard')),
      git('clean', `(?!${having('-[a-z]*n[a-z]*|--dry-run')})`),
      git('(checkout|switch)', having('--|\\.|-f|--force|--discard-changes')),
      git('restore', `((?!${having('-S|--staged')})|${having('-W|--worktree')})`),
      git('push', having('-[a-z]*[fd][a-z]*|--force\\S*|--delete|--mirror|--prune|[+:]\\S+')),
      git('branch', having('-D|-M|-f|--force')),
      git('(stash|reflog)', ' (drop|clear|expire|delete) '),
      git('(rm|worktree remove)', having('-r?fr?|--force')),
      git('filter-(branch|repo)', ''),
    ],
    helm: [word('uninstall|delete')],
    kubectl: [word('delete')],
    'redis-cli': [/ flush(all|db) /i],
    rsync: [word('--delete\\S*|--remove-source-files')],
    terraform: [word('-?destroy')],
  }),
);

export function mayDestroy({ commands }: ParsedScript): boolean {
  return commands.some(isDestroying);
}

function isDestroying(command: SimpleCommand): boolean {
  const program = programOf(command).replace(/^mkfs\..*/, 'mkfs');
  const values = command.words.slice(1).map((one) => (one.kind === 'computed' ? one.source : one.value));
  if (SQL_CLIENTS.has(program)) return values.some((value) => SQL.test(value));
  // The words of a message are not arguments.
  const line = ` ${values.map((value) => value.replace(/\s/g, '_')).join(' ')} `;
  return ALWAYS.has(program) || (WITH_ARGUMENTS.get(program) ?? []).some((pattern) => pattern.test(line));
}
