import { spawn } from 'node:child_process';
import type { Egress } from '../proxy/egress';
import { bubblewrap } from './bubblewrap';
import type { SandboxBackend, Sandbox } from './sandbox';
import { seatbelt } from './seatbelt';

const UNCONFINED: SandboxBackend = {
  spawn: ({ argv: [program, ...args], cwd, env, stdin }) =>
    spawn(program, args, { cwd, env, detached: true, stdio: [stdin, 'pipe', 'pipe', 'pipe'] }),
  inspect: () => [],
  release: async () => undefined,
};

export async function backendFor(sandbox: Sandbox | undefined, egress?: Egress): Promise<SandboxBackend> {
  return sandbox ? { bubblewrap, seatbelt }[sandbox.kind](sandbox, egress) : UNCONFINED;
}
