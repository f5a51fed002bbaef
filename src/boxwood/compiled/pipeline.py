"""Numba's compiler, less the work that Boxwood's kernels do not need.

Numba optimises every function twice and makes machine code of it, and then does all that again inside each
caller. Here a callee stays as LLVM code, and only a kernel that Python calls is optimised, once.
"""

from typing import Any, ClassVar

from llvmlite import binding as llvm
from numba.core import codegen, compiler, ir, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, register_pass

from boxwood.compiled.lowering import BUILT_INS, Lower
from boxwood.compiled.workspace import WorkspaceType

_NEEDLESS = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)
"""Kernels have no closures, `with` blocks or array expressions."""


class _CalleeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module


class _EntryLibrary(_CalleeLibrary):
    vectorises = False

    def finalize(self) -> None:
        for library in self._linking_libraries:  # the list grows, until it holds the callees' callees too
            if isinstance(library, _CalleeLibrary):
                self._linking_libraries += [
                    own for own in library._linking_libraries if own not in self._linking_libraries
                ]
        own = {function.name for function in self._final_module.functions if not function.is_declaration}
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        for function in self._final_module.functions:  # an internal one can lose its unused arguments
            if not function.is_declaration and function.name not in own:
                function.linkage = llvm.Linkage.internal
        self._optimize_final_module()
        self._finalize_final_module()

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2 if self.vectorises else 1)
        tuning.loop_unrolling = tuning.loop_interleaving = False
        tuning.loop_vectorization = self.vectorises
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


@register_pass(mutates_CFG=False, analysis_only=False)
class _Substitute(FunctionPass):  # type: ignore[misc]
    """Puts in our own built-ins, and constants for a workspace's flags so that Numba prunes dead branches."""

    _name = "boxwood_substitute"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        arguments = zip(state.func_ir.arg_names, state.args, strict=True)
        flags = {name: own.flags for name, own in arguments if isinstance(own, WorkspaceType)}
        for line in (line for block in state.func_ir.blocks.values() for line in block.find_insts(ir.Assign)):
            read = line.value
            if isinstance(read, ir.Global) and read.name in BUILT_INS:
                read.value = BUILT_INS[read.name]
            elif (
                isinstance(read, ir.Expr)
                and read.op == "getattr"
                and read.attr in flags.get(read.value.name, ())
            ):
                line.value = ir.Const(flags[read.value.name][read.attr], line.loc)
                state.func_ir._definitions[line.target.name] = [line.value]
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _EntryLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "boxwood_entry_lowering"
    lowering_class = Lower

    def run_pass(self, state: Any) -> bool:
        state.library = _EntryLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.vectorises = getattr(state.func_id.func, "vectorises", False)
        state.library.enable_object_caching()
        return bool(super().run_pass(state))


@register_pass(mutates_CFG=True, analysis_only=False)
class _CalleeLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "boxwood_callee_lowering"
    lowering_class = Lower

    def run_pass(self, state: Any) -> bool:
        state.library = _CalleeLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        super().run_pass(state)
        state.flags.no_compile = False
        # Callers look the code up under its entry point. That is never called, so any new built-in serves.
        state["cr"] = state["cr"]._replace(cfunc=[].copy)
        state.targetctx.insert_user_function(state["cr"].cfunc, state["cr"].fndesc, [state.library])
        return True


class _Typing:
    """A typing context that remembers calls' types: Numba tries dozens of overloads for each `a < b`."""

    _known: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if (key := (function, *arguments, *dict(keywords).items())) not in self._known:
            self._known[key] = self._context.resolve_function_type(function, arguments, keywords)
        return self._known[key]


class EntryCompiler(compiler.CompilerBase):  # type: ignore[misc]
    lowering: type = _EntryLowering

    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _Typing(self.state.typingctx)
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.add_pass_after(_Substitute, untyped_passes.IRProcessing)
        manager.passes = [
            (self.lowering if step is typed_passes.NativeLowering else step, name)
            for step, name in manager.passes
            if step not in _NEEDLESS
        ]
        manager.finalize()
        return [manager]


class CalleeCompiler(EntryCompiler):
    lowering = _CalleeLowering
