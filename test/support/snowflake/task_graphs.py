"""Task graph objects. A run of one of their tasks has a GRAPH_ID, and no ROOT_TASK_ID."""

from . import access, hooks, objects
from .listings import visible
from .results import status, table_of


@hooks.statement(rf"{objects.CREATE}task graph {objects.NAMED} roots\s*=\s*\(\s*(?P<root>{{name}})\s*\)")
def create_task_graph(call, match):
    made = objects.prepare(call.session, "TASK GRAPH", match)
    access.find(call.session, "TASK", match["root"]).props["graph"] = made
    return objects.publish(call.session, made)


@hooks.statement(r"show task graphs in account")
def show_task_graphs(call, _):
    graphs = visible(call.session, call.session.account, "TASK GRAPH")
    return table_of("name, id, database_name, schema_name", [(each.name, f"graph-{each.id}", *each.path[:2]) for each in graphs])


@hooks.statement(r"execute task graph (?P<name>{name}) retry last")
def retry_task_graph(call, match):
    access.require(call.session, access.find(call.session, "TASK GRAPH", match["name"]), "OPERATE")
    return status()
