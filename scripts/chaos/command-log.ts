import fs from 'node:fs';
import path from 'node:path';
import type { CommandClaim } from '../../src/platform/commands/command-job';
import { digest } from '../../src/platform/files/digest';
import { claimKey, Journal } from '../../src/platform/store/journal';
import { FileRecords } from '../../src/platform/store/records';

/** A check is known by the tag that Longhaul gives each run of a command. */
const PROGRAMS = {
  effect: `task=$1 id=$2
note begun; echo "first $id"; sleep "$3"; note ended; echo "last $id"`,
  check: `task=$1 id=check:$LONGHAUL_COMMAND edits=$(cat * | grep -o 'toolu_[0-9_]*' | paste -sd, -)
note begun
if [ -n "$3" ]; then [ ! -e "$3" ] || note dirty; touch "$3"; fi
if grep -q "^$task " "$2" && sleep 0.3 && grep -q "^$task " "$2"; then note ended; else note failed; exit 1; fi`,
};

export interface LogLine {
  readonly step: string;
  readonly id: string;
  readonly task: string;
  readonly supervisor: number;
  readonly at: number;
  /** Of a check: the edits in the files that it met, which tell one tree from another. Empty before any work. */
  readonly edits: string;
}

/** As a check notes them, given the contents of the files in the order of their names. */
export const editsIn = (contents: string): string => (contents.match(/toolu_[\d_]*/g) ?? []).join();

/** What commands really did, in their own words. It lies outside the store, and only ever grows. */
export class CommandLog {
  private readonly file: string;

  constructor(readonly folder: string) {
    fs.mkdirSync(folder);
    this.file = path.join(folder, 'log');
    fs.writeFileSync(this.file, '');
    const note = `note() { echo "$1 $id $task $LONGHAUL_COMMAND $(date +%s%3N) $edits" >> "$(dirname "$0")/log"; }`;
    for (const [name, code] of Object.entries(PROGRAMS))
      fs.writeFileSync(path.join(folder, name), `#!/bin/sh\n${note}\n${code}\n`, { mode: 0o755 });
  }

  effect(task: string, id: string, ms: number): string {
    return `'${this.folder}/effect' ${task} ${id} ${ms / 1000}`;
  }

  /** Passes if `file` has an edit by `task`, both before and after a pause. It leaves `byProduct`, and notes one that it finds. */
  check(task: string, file: string, byProduct = ''): string {
    return `'${this.folder}/check' ${task} ${file} ${byProduct}`.trimEnd();
  }

  /** A command cannot see its supervisor from inside the sandbox, so that is taken from its claim in `home`. */
  lines(home: string): Promise<LogLine[]> {
    const sessions = fs.readdirSync(path.join(home, 'sessions')).map((name) => path.join(home, 'sessions', name));
    const folders = new Map(sessions.map((folder) => [digest(folder), folder]));
    async function supervisorOf(tag: string): Promise<number> {
      const [session = '', key = ''] = tag.split('/');
      const journal = new Journal(new FileRecords(path.join(folders.get(session) ?? home, 'journal')));
      return (await journal.read(claimKey<CommandClaim>(key)))?.supervisor.pid ?? NaN;
    }
    const noted = [...fs.readFileSync(this.file, 'utf8').matchAll(/^(\S+) (\S+) (\S+) (\S+) (\d+) (\S*)$/gm)];
    return Promise.all(
      noted.map(async ([, step = '', id = '', task = '', tag = '', at, edits = '']) => ({
        step,
        id,
        task,
        supervisor: await supervisorOf(tag),
        at: Number(at),
        edits,
      })),
    );
  }
}

export const outputOf = (id: string): string => `first ${id}\nlast ${id}`;
