import { createPublicKey } from 'node:crypto';
import { errorMessage } from '../../../../lib/util/errors.js';
import { DISPATCHER_KEY, readPrivateKey, REPAIR_KEY } from '../../../../lib/warehouses/snowflake/access.js';
import { type Session, SnowflakeError } from '../../../../lib/warehouses/snowflake/session.js';
import { hasKey } from '../account.js';
import type { SetupOptions } from './setup.js';
import type { Statement } from './statement.js';

/** The public halves of the private keys that are set here. */
export async function readPublicKeys(env: NodeJS.ProcessEnv): Promise<SetupOptions['publicKeys']> {
  const publicKey = async (name: string) =>
    hasKey(name, env)
      ? createPublicKey(await readPrivateKey(name, env))
          .export({ type: 'spki', format: 'der' })
          .toString('base64')
      : undefined;
  return { repair: await publicKey(REPAIR_KEY), dispatcher: await publicKey(DISPATCHER_KEY) };
}

/** Stops at the first statement that fails. Returns why each optional one was refused. */
export async function apply(session: Session, statements: Statement[]): Promise<string[]> {
  const refused: string[] = [];
  for (const [at, { sql, isOptional }] of statements.entries()) {
    try {
      await session.execute(sql);
    } catch (error) {
      const problem = `${sql.split(/\n|(?<=SECRET_STRING)/)[0]}\n${errorMessage(error)}`;
      if (isOptional && error instanceof SnowflakeError) refused.push(problem);
      else {
        throw new Error(
          `Statement ${at + 1} of ${statements.length} failed: ${problem}\nCorrect that, and run the set-up again.`,
          { cause: error },
        );
      }
    }
  }
  return refused;
}
