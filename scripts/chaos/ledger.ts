import fs from 'node:fs';
import path from 'node:path';

/** Both take their supervisor's pid first. A check is known by the tag that Longhaul gives each run of a command. */
const PROGRAMS = {
  effect: `supervisor=$1 task=$2 id=$3
note begun; echo "first $id"; sleep "$4"; note ended; echo "last $id"`,
  check: `supervisor=$1 task=$2 id=check:$LONGHAUL_COMMAND edits=$(cat * | grep -o 'toolu_[0-9_]*' | paste -sd, -)
note begun
if [ -n "$4" ]; then [ ! -e "$4" ] || note dirty; touch "$4"; fi
if grep -q "^$task " "$3" && sleep 0.3 && grep -q "^$task " "$3"; then note ended; else note failed; exit 1; fi`,
};

export interface Line {
  readonly stage: string;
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
export class Ledger {
  private readonly file: string;

  constructor(private readonly folder: string) {
    this.file = path.join(folder, 'ledger');
    fs.writeFileSync(this.file, '');
    const note = `note() { echo "$1 $id $task $supervisor $(date +%s%3N) $edits" >> "$(dirname "$0")/ledger"; }`;
    for (const [name, code] of Object.entries(PROGRAMS))
      fs.writeFileSync(path.join(folder, name), `#!/bin/sh\n${note}\n${code}\n`, { mode: 0o755 });
  }

  effect(task: string, id: string, ms: number): string {
    return `'${this.folder}/effect' $PPID ${task} ${id} ${ms / 1000}`;
  }

  /** Passes if `file` has an edit by `task`, both before and after a pause. It leaves `byProduct`, and notes one that it finds. */
  check(task: string, file: string, byProduct = ''): string {
    return `'${this.folder}/check' $PPID ${task} ${file} ${byProduct}`.trimEnd();
  }

  lines(): Line[] {
    return [...fs.readFileSync(this.file, 'utf8').matchAll(/^(\S+) (\S+) (\S+) (\d+) (\d+) (\S*)$/gm)].map(
      ([, stage = '', id = '', task = '', supervisor, at, edits = '']) => ({
        stage,
        id,
        task,
        supervisor: Number(supervisor),
        at: Number(at),
        edits,
      }),
    );
  }
}

export const outputOf = (id: string): string => `first ${id}\nlast ${id}`;
