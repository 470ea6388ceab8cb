// What a task's run belongs to: a root task, or a task graph object, which has its own commands.
import { z } from 'zod';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import { formatName } from './account.js';
import type { Execution } from './history.js';
import type { ListedObject } from './watched.js';

export interface GraphRoot {
  kind: 'TASK' | 'TASK GRAPH';
  name: string;
}

const graphSchema = z.object({
  id: z.string(),
  database_name: z.string(),
  schema_name: z.string(),
  name: z.string(),
});

/** `undefined` for one that the role cannot see. */
export async function findGraphRoot(
  session: Session,
  { root_task_id, graph_id }: Execution,
  objects: ListedObject[],
): Promise<GraphRoot | undefined> {
  if (!graph_id) {
    const root = objects.find(({ id }) => id && id === root_task_id);
    return root && { kind: 'TASK', name: root.node };
  }
  const graphs = await session
    .records('show task graphs in account', graphSchema)
    .catch((error: unknown) => (error instanceof SnowflakeError ? [] : Promise.reject(error)));
  const graph = graphs.find(({ id }) => id === graph_id);
  return (
    graph && { kind: 'TASK GRAPH', name: formatName(graph.database_name, graph.schema_name, graph.name) }
  );
}
