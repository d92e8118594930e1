import { longhaulHome } from '../settings/home';
import { distrustWorkspace, trustWorkspace } from '../settings/trust';
import type { Wiring } from './program';
import { print } from './terminal';

export async function trust({ revoke }: { revoke?: boolean }, { env }: Wiring): Promise<void> {
  const root = process.cwd();
  await (revoke ? distrustWorkspace : trustWorkspace)(longhaulHome(env), root);
  const effect = revoke ? 'no longer apply' : 'now apply, as they are today and as they are later changed';
  print(`The hooks and allow rules in ${root}/.claude ${effect}.`);
}
