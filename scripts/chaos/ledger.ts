import fs from 'node:fs';
import path from 'node:path';

/** Both take their supervisor's pid first. A check is known by the tag that Longhaul gives each run of a command. */
const PROGRAMS = {
  effect: `supervisor=$1 task=$2 id=$3
note begun; echo "first $id"; sleep "$4"; note ended; echo "last $id"`,
  check: `supervisor=$1 task=$2 id=check:$LONGHAUL_COMMAND
note begun
if grep -q "^$task " "$3" && sleep 0.3 && grep -q "^$task " "$3"; then note ended; else note failed; exit 1; fi`,
};

export interface Line {
  readonly stage: string;
  readonly id: string;
  readonly task: string;
  readonly supervisor: number;
}

/** What commands really did, in their own words. It lies outside the store, and only ever grows. */
export class Ledger {
  private readonly file: string;

  constructor(private readonly folder: string) {
    this.file = path.join(folder, 'ledger');
    fs.writeFileSync(this.file, '');
    const note = `note() { echo "$1 $id $task $supervisor" >> "$(dirname "$0")/ledger"; }`;
    for (const [name, code] of Object.entries(PROGRAMS))
      fs.writeFileSync(path.join(folder, name), `#!/bin/sh\n${note}\n${code}\n`, { mode: 0o755 });
  }

  effect(task: string, id: string, ms: number): string {
    return `'${this.folder}/effect' $PPID ${task} ${id} ${ms / 1000}`;
  }

  /** Passes if `file` has an edit by `task`, both before and after a pause. */
  check(task: string, file: string): string {
    return `'${this.folder}/check' $PPID ${task} ${file}`;
  }

  lines(): Line[] {
    return [...fs.readFileSync(this.file, 'utf8').matchAll(/^(\S+) (\S+) (\S+) (\d+)$/gm)].map(
      ([, stage = '', id = '', task = '', supervisor]) => ({ stage, id, task, supervisor: Number(supervisor) }),
    );
  }
}

export const outputOf = (id: string): string => `first ${id}\nlast ${id}`;
